//! The taps of a resized axis.

use super::{Coordinates, NearestMode, Resizing};
use crate::spec::axis_taps::{AxisTaps, Tap};
use crate::spec::limits;
use crate::spec::sampling::Interpolation;
use tract_core::internal::*;

/// How the pixels of an output lie over those of its input, which has at least one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AxisMap {
    pub input: usize,
    pub output: usize,
    /// `None` if it is `output / input`, which is then taken exactly, so that a tie stays one.
    scale: Option<f32>,
    /// The ends of the region, for `Coordinates::Crop`.
    region: [f64; 2],
}

impl AxisMap {
    pub const WHOLE: [f64; 2] = [0.0, 1.0];

    pub fn new(input: usize, output: usize, scale: Option<f32>, region: [f64; 2]) -> Self {
        let scale = scale.filter(|&scale| scale != output as f32 / input as f32);
        Self { input, output, scale, region }
    }

    /// Such an axis is left alone in any mode.
    pub fn is_identity(&self) -> bool {
        self.input == self.output && self.scale.is_none() && self.region == Self::WHOLE
    }

    fn scale(&self) -> f64 {
        self.scale.map_or(self.output as f64 / self.input as f64, f64::from)
    }

    /// `None` outside the input, under `Coordinates::Crop`.
    fn position(&self, resizing: &Resizing, x: usize) -> Option<f64> {
        let x = x as f64;
        let input = self.input as f64;
        let output = self.output as f64;
        let unscaled = |x: f64| match self.scale {
            None => x * input / output,
            // In f32, 3 / 0.6 is 5, which is what such a scale means.
            Some(scale) if resizing.mode == Interpolation::Nearest => f64::from(x as f32 / scale),
            Some(scale) => x / f64::from(scale),
        };
        let last = input - 1.0;
        Some(match resizing.coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if self.output == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => unscaled(x + 0.5) - 0.5,
            Coordinates::HalfPixelSymmetric => {
                unscaled(x + 0.5) - 0.5 + (input - unscaled(output)) / 2.0
            }
            Coordinates::AlignCorners => x * last / (output - 1.0),
            Coordinates::Asymmetric => unscaled(x),
            Coordinates::TfHalfPixel => unscaled(x + 0.5),
            Coordinates::Crop => {
                let [start, end] = self.region;
                let along = if self.output == 1 { 0.5 } else { x / (output - 1.0) };
                let position = (start * (1.0 - along) + end * along) * last;
                // Rounded as an f32, so that a region which ends at the edge does not pass it.
                return (0.0..=last as f32).contains(&(position as f32)).then_some(position);
            }
        })
    }

    fn nearest(&self, mode: NearestMode, position: f64) -> usize {
        let pixel = match mode {
            NearestMode::RoundPreferFloor => (position - 0.5).ceil(),
            NearestMode::RoundPreferCeil => (position + 0.5).floor(),
            NearestMode::Ceil => position.ceil(),
            NearestMode::Simple if self.scale() < 1.0 => position.ceil(),
            NearestMode::Floor | NearestMode::Simple => position.floor(),
        };
        (pixel as usize).min(self.input - 1)
    }

    /// A list for each output, in rising order. It is empty where the output is extrapolated.
    pub fn taps(&self, resizing: &Resizing) -> TractResult<AxisTaps> {
        let is_nearest = resizing.mode == Interpolation::Nearest;
        let squeeze = if resizing.antialias && !is_nearest { self.scale().min(1.0) } else { 1.0 };
        let reach = resizing.mode.taps() as f64 / 2.0 / squeeze;
        let most = limits::work([self.output, (2.0 * reach).ceil() as usize]);
        let mut table = AxisTaps::with_capacity(self.output as u64, most)?;
        for x in 0..self.output {
            match self.position(resizing, x) {
                None => {}
                Some(position) if is_nearest => {
                    let index = self.nearest(resizing.nearest_mode, position);
                    table.push(Tap { index, weight: 1.0 });
                }
                Some(position) => {
                    for pixel in floor(position - reach) + 1..=floor(position + reach) {
                        let index = (pixel.max(0) as usize).min(self.input - 1);
                        if index as i64 == pixel || !resizing.exclude_outside {
                            let distance = (pixel as f64 - position).abs() * squeeze;
                            table.push(Tap { index, weight: filter(resizing, distance) });
                        }
                    }
                    if squeeze < 1.0 || resizing.exclude_outside {
                        normalize(table.open());
                    }
                }
            }
            table.close();
        }
        Ok(table)
    }
}

/// As `f64::floor`, which is a call on the baseline of x86.
fn floor(value: f64) -> i64 {
    let whole = value as i64;
    whole - i64::from(whole as f64 > value)
}

/// The weight of a pixel within the reach of a position.
fn filter(resizing: &Resizing, distance: f64) -> f64 {
    let a = f64::from(resizing.cubic_coeff_a);
    match resizing.mode {
        Interpolation::Cubic if distance <= 1.0 => {
            ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
        }
        Interpolation::Cubic => a * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
        _ => 1.0 - distance,
    }
}

fn normalize(taps: &mut [Tap]) {
    let sum: f64 = taps.iter().map(|tap| tap.weight).sum();
    if sum != 0.0 {
        taps.iter_mut().for_each(|tap| tap.weight /= sum);
    }
}
