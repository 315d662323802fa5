//! RoiAlign's attributes, and the taps of its boxes.

use super::axis_taps::{AxisTaps, Tap};
use super::element::Element;
use super::limits::{self, MAX_WINDOW_ATTRIBUTE};
use std::fmt;
use std::str::FromStr;
use tract_core::internal::*;

/// How the samples of a bin become one value.
///
/// ```
/// use tract_spatial::Reduction;
///
/// assert_eq!("avg".parse::<Reduction>()?, Reduction::Average);
/// # Ok::<(), tract_core::prelude::TractError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The mean of the samples.
    #[default]
    Average,
    /// The largest weighted corner of any sample, as in ONNX's tests and onnxruntime.
    Max,
}

impl Reduction {
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Average => "avg",
            Self::Max => "max",
        }
    }
}

impl FromStr for Reduction {
    type Err = TractError;

    fn from_str(name: &str) -> TractResult<Self> {
        match name {
            "avg" => Ok(Self::Average),
            "max" => Ok(Self::Max),
            _ => bail!("mode is {name:?}, expected avg or max"),
        }
    }
}

/// How [`RoiAlign`](crate::RoiAlign) cuts a box into bins and samples them. The default is ONNX's.
///
/// ```
/// use tract_spatial::Binning;
///
/// let head = Binning { bins: [7, 7], spatial_scale: 0.25, ..Binning::default() };
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Binning {
    /// The height and the width of the output.
    pub bins: [usize; 2],
    /// Pixels of the image for each unit of a box.
    pub spatial_scale: f32,
    /// Samples along each side of a bin. With 0, a bin takes as many as it is pixels long.
    pub sampling_ratio: usize,
    /// How the samples of a bin become one value.
    pub reduction: Reduction,
    /// Whether pixel centres lie at halves. Without it, a box is at least one pixel long.
    pub half_pixel: bool,
}

impl Default for Binning {
    fn default() -> Self {
        Self {
            bins: [1, 1],
            spatial_scale: 1.0,
            sampling_ratio: 0,
            reduction: Reduction::Average,
            half_pixel: true,
        }
    }
}

impl fmt::Display for Binning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [height, width] = self.bins;
        write!(f, "{} of {height} x {width} bins, ", self.reduction.name())?;
        write!(f, "spatial_scale: {}, ", self.spatial_scale)?;
        write!(f, "sampling_ratio: {}, half_pixel: {}", self.sampling_ratio, self.half_pixel)
    }
}

impl Binning {
    pub(crate) fn validate(&self) -> TractResult<()> {
        let Self { bins, spatial_scale, .. } = self;
        ensure!(
            bins.iter().all(|len| (1..=MAX_WINDOW_ATTRIBUTE).contains(len)),
            "the output is {bins:?}, expected a height and a width from 1 to {MAX_WINDOW_ATTRIBUTE}"
        );
        ensure!(spatial_scale.is_finite(), "spatial_scale is {spatial_scale}, expected it finite");
        Ok(())
    }

    pub(crate) fn output_shape(
        &self,
        image: &[TDim],
        boxes: &[TDim],
        items: &[TDim],
    ) -> TractResult<[TDim; 4]> {
        ensure!(image.len() == 4, "the input has rank {}, expected 4", image.len());
        ensure!(
            boxes.len() == 2 && !limits::differ(&boxes[1], &4.into()),
            "rois has shape {boxes:?}, expected 4 values for each box"
        );
        ensure!(
            items.len() == 1 && !limits::differ(&items[0], &boxes[0]),
            "batch_indices has shape {items:?}, expected one value for each of {} boxes",
            boxes[0]
        );
        Ok([boxes[0].clone(), image[1].clone(), self.bins[0].into(), self.bins[1].into()])
    }
}

/// One side of a box, in pixels.
struct Side {
    start: f64,
    bin_len: f64,
    bins: usize,
    /// In each bin.
    samples: usize,
    precision: Precision,
}

/// That of the arithmetic on positions. The number of samples and the edge of the image are steps,
/// and f32 models have to fall on the same side of them as elsewhere.
#[derive(Clone, Copy, PartialEq)]
enum Precision {
    Single,
    Double,
}

impl Precision {
    /// Follows each operation.
    fn round(self, value: f64) -> f64 {
        if self == Self::Single { f64::from(value as f32) } else { value }
    }
}

impl Side {
    fn new(binning: &Binning, ends: [f64; 2], bins: usize, precision: Precision) -> Self {
        let round = |value| precision.round(value);
        let shift = if binning.half_pixel { 0.5 } else { 0.0 };
        let scale = f64::from(binning.spatial_scale);
        let [start, end] = ends.map(|end| round(round(end * scale) - shift));
        let len = round(end - start);
        let len = if !binning.half_pixel && len < 1.0 { 1.0 } else { len };
        let bin_len = round(len / bins as f64);
        let samples = match binning.sampling_ratio {
            0 => bin_len.ceil() as usize,
            fixed => fixed,
        };
        Self { start, bin_len, bins, samples, precision }
    }

    fn is_finite(&self) -> bool {
        self.start.is_finite() && self.bin_len.is_finite()
    }

    fn tap_count(&self) -> u64 {
        limits::work([2, self.bins, self.samples])
    }

    fn position(&self, bin: usize, sample: usize) -> f64 {
        let round = |value| self.precision.round(value);
        let bin_start = round(self.start + round(bin as f64 * self.bin_len));
        round(bin_start + round(round((sample as f64 + 0.5) * self.bin_len) / self.samples as f64))
    }

    /// Adds a list for each bin. The axis has `len` pixels.
    fn push_taps(&self, len: usize, reduction: Reduction, table: &mut AxisTaps) {
        let share = 1.0 / self.samples as f64;
        for bin in 0..self.bins {
            for sample in 0..self.samples {
                let position = self.position(bin, sample);
                let is_inside = (-1.0..=len as f64).contains(&position);
                let position = position.clamp(0.0, (len - 1) as f64);
                let low = position as usize;
                let fraction = position - low as f64;
                for (index, weight) in [(low, 1.0 - fraction), ((low + 1).min(len - 1), fraction)] {
                    match (reduction, is_inside) {
                        (Reduction::Average, true) => add(table, index, weight * share),
                        (Reduction::Average, false) => {}
                        (Reduction::Max, true) => table.push(Tap { index, weight }),
                        (Reduction::Max, false) => table.push(Tap { index, weight: 0.0 }),
                    }
                }
            }
            table.close();
        }
    }
}

/// Samples come in order, so a pixel that is in the open list is near its end.
fn add(table: &mut AxisTaps, index: usize, weight: f64) {
    match table.open().iter_mut().rev().take(3).find(|tap| tap.index == index) {
        Some(tap) => tap.weight += weight,
        None => table.push(Tap { index, weight }),
    }
}

/// The boxes of one call. Their samples form a lattice, so a bin is a list of rows times a list of
/// columns.
pub struct Boxes {
    pub element: Element,
    pub reduction: Reduction,
    pub bins: [usize; 2],
    /// `[items, channels, height, width]`.
    pub image: [usize; 4],
    /// The item of each box.
    pub items: Vec<usize>,
    /// For each row of bins of each box.
    pub rows: AxisTaps,
    /// For each column of bins of each box.
    pub columns: AxisTaps,
}

impl Boxes {
    /// `corners` has `[left, top, right, bottom]` for each of `items`.
    pub fn new(
        binning: &Binning,
        element: Element,
        image: [usize; 4],
        corners: &[[f64; 4]],
        items: &[i64],
    ) -> TractResult<Self> {
        let [batch, channels, height, width] = image;
        let Binning { bins, reduction, .. } = *binning;
        ensure!(
            items.is_empty() || height.min(width) > 0,
            "the image is {height} x {width}, expected at least one pixel"
        );
        let item = |&item: &i64| {
            let valid = usize::try_from(item).ok().filter(|&item| item < batch);
            valid.with_context(|| format!("a batch index is {item}, expected 0 to below {batch}"))
        };
        let items = items.iter().map(item).collect::<TractResult<_>>()?;

        let precision = if element.fits_f32() { Precision::Single } else { Precision::Double };
        let sides = |&[left, top, right, bottom]: &[f64; 4]| {
            [
                Side::new(binning, [top, bottom], bins[0], precision),
                Side::new(binning, [left, right], bins[1], precision),
            ]
        };
        let mut work = 0u64;
        let mut tap_counts = [0u64; 2];
        for corners in corners {
            let sides = sides(corners);
            ensure!(sides.iter().all(Side::is_finite), "a box is {corners:?}, expected it finite");
            let counts = sides.each_ref().map(Side::tap_count);
            work = work.saturating_add(counts[0].saturating_mul(counts[1]));
            tap_counts = [0, 1].map(|axis| tap_counts[axis].saturating_add(counts[axis]));
        }
        limits::check_work(work.saturating_mul(channels as u64))?;

        let table = |axis: usize| {
            AxisTaps::with_capacity(limits::work([corners.len(), bins[axis]]), tap_counts[axis])
        };
        let mut rows = table(0)?;
        let mut columns = table(1)?;
        for [vertical, horizontal] in corners.iter().map(sides) {
            vertical.push_taps(height, reduction, &mut rows);
            horizontal.push_taps(width, reduction, &mut columns);
        }
        Ok(Self { element, reduction, bins, image, items, rows, columns })
    }

    pub fn output_shape(&self) -> [usize; 4] {
        [self.items.len(), self.image[1], self.bins[0], self.bins[1]]
    }

    pub fn plane(&self) -> usize {
        self.image[2] * self.image[3]
    }
}
