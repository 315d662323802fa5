//! The operators, one element at a time, as docs/operators.md defines them.

use crate::support::*;
use tract_ndarray::{Dimension, indices};

fn flat(
    coordinates: impl IntoIterator<Item = usize>,
    sizes: impl IntoIterator<Item = usize>,
) -> usize {
    coordinates.into_iter().zip(sizes).fold(0, |offset, (at, size)| offset * size + at)
}

fn reflect(position: f64, size: usize, align_corners: bool, round: impl Fn(f64) -> f64) -> f64 {
    let (margin, span) = if align_corners { (0.0, size as f64 - 1.0) } else { (0.5, size as f64) };
    if span == 0.0 {
        return 0.0;
    }
    let along = round(position + margin).abs() % (2.0 * span);
    along.min(2.0 * span - along) - margin
}

fn cubic(distance: f64) -> f64 {
    let a = -0.75;
    let x = distance.abs();
    if x <= 1.0 {
        (a + 2.0) * x.powi(3) - (a + 3.0) * x * x + 1.0
    } else {
        a * (x.powi(3) - 5.0 * x * x + 8.0 * x - 4.0)
    }
}

/// The pixels and weights on one axis. With `single`, the position is rounded as in f32.
fn axis_taps(sampling: Sampling, normalized: f64, size: usize, single: bool) -> Vec<(usize, f64)> {
    let round = |value: f64| if single { f64::from(value as f32) } else { value };
    let last = size as f64 - 1.0;
    let position = match sampling.align_corners {
        true => round(round(normalized + 1.0) / 2.0 * last),
        false => round(round(round(normalized + 1.0) * size as f64) - 1.0) / 2.0,
    };
    let pad = |position: f64| match sampling.padding {
        Padding::Zeros => position,
        Padding::Border => position.clamp(0.0, last),
        Padding::Reflection => {
            reflect(position, size, sampling.align_corners, round).clamp(0.0, last)
        }
    };
    let padded = pad(position);
    let floor = position.floor();
    let taps = match sampling.mode {
        Interpolation::Nearest => vec![(padded.round_ties_even(), 1.0)],
        Interpolation::Linear => {
            [padded.floor(), padded.floor() + 1.0].map(|at| (at, 1.0 - (padded - at).abs())).into()
        }
        Interpolation::Cubic => [-1.0, 0.0, 1.0, 2.0]
            .map(|tap| (pad(floor + tap), cubic(position - floor - tap)))
            .into(),
    };
    taps.into_iter()
        .filter(|(at, _)| (0.0..=last).contains(at))
        .map(|(at, weight)| (at as usize, weight))
        .collect()
}

/// For finite coordinates. Integer results are not yet truncated.
pub fn grid_sample(sampling: Sampling, image: &Tensor, grid: &Tensor, single: bool) -> Vec<f64> {
    let (&[batch, channels], sizes) = image.shape().split_first_chunk().unwrap();
    let pixels = values(image);
    let coordinates = values(grid);
    let plane = sizes.iter().product::<usize>();
    let points = grid.len() / sizes.len() / batch;
    let mut output = vec![0.0; batch * channels * points];
    for (point, coordinates) in coordinates.chunks(sizes.len()).enumerate() {
        let mut taps = vec![(0, 1.0)];
        for (&size, &normalized) in sizes.iter().zip(coordinates.iter().rev()) {
            let axis = axis_taps(sampling, normalized, size, single);
            taps = taps
                .iter()
                .flat_map(|&(offset, weight)| {
                    axis.iter().map(move |&(at, w)| (offset * size + at, weight * w))
                })
                .collect();
        }
        for channel in (point / points * channels..).take(channels) {
            output[channel * points + point % points] =
                taps.iter().map(|(at, weight)| weight * pixels[channel * plane + at]).sum();
        }
    }
    output
}

#[derive(Clone, Debug)]
pub struct PoolAxis {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pads: [usize; 2],
}

impl PoolAxis {
    /// The input coordinates under each window.
    fn windows(&self, size: usize, ceil_mode: bool) -> Vec<Vec<usize>> {
        let extent = (self.kernel - 1) * self.dilation + 1;
        let padded = size + self.pads[0] + self.pads[1];
        let kept = |start: &usize| match ceil_mode {
            true => start + extent < padded + self.stride && *start < size + self.pads[0],
            false => start + extent <= padded,
        };
        let inside = |start: usize| {
            let taps = (start..start + extent).step_by(self.dilation);
            taps.filter_map(|at| at.checked_sub(self.pads[0])).filter(|&at| at < size).collect()
        };
        (0..).step_by(self.stride).take_while(kept).map(inside).collect()
    }
}

/// Values and indices. An empty window holds `empty`.
pub fn max_pool(
    axes: &[PoolAxis],
    ceil_mode: bool,
    column_major: bool,
    input: &Tensor,
    empty: f64,
) -> [Vec<f64>; 2] {
    let sizes = &input.shape()[2..];
    let data = values(input);
    let windows: Vec<_> =
        axes.iter().zip(sizes).map(|(axis, &size)| axis.windows(size, ceil_mode)).collect();
    let mut maxima = vec![];
    let mut positions = vec![];
    for plane in 0..input.shape()[0] * input.shape()[1] {
        let base = plane * sizes.iter().product::<usize>();
        for output in indices(windows.iter().map(Vec::len).collect::<Vec<_>>()) {
            let window: Vec<_> =
                windows.iter().zip(output.slice()).map(|(axis, &at)| &axis[at]).collect();
            let mut best = (empty, -1.0);
            for tap in indices(window.iter().map(|axis| axis.len()).collect::<Vec<_>>()) {
                let at = || window.iter().zip(tap.slice()).map(|(axis, &tap)| axis[tap]);
                let row_major = flat(at(), sizes.iter().copied());
                let value = data[base + row_major];
                if best.1 < 0.0 || value > best.0 || value.is_nan() {
                    best = (
                        value,
                        (base
                            + if column_major {
                                flat(at().rev(), sizes.iter().rev().copied())
                            } else {
                                row_major
                            }) as f64,
                    );
                }
            }
            maxima.push(best.0);
            positions.push(best.1);
        }
    }
    [maxima, positions]
}

pub fn max_unpool(input: &Tensor, positions: &Tensor, len: usize) -> Vec<f64> {
    let mut output = vec![0.0; len];
    values(input)
        .into_iter()
        .zip(values(positions))
        .for_each(|(value, at)| output[at as usize] = value);
    output
}

pub fn affine_grid(theta: &Tensor, sizes: &[usize], align_corners: bool) -> Vec<f64> {
    let coordinate = |(&at, &size): (&usize, &usize)| match align_corners {
        true if size == 1 => 0.0,
        true => 2.0 * at as f64 / (size - 1) as f64 - 1.0,
        false => (2 * at + 1) as f64 / size as f64 - 1.0,
    };
    let mut grid = vec![];
    for matrix in values(theta).chunks(sizes.len() * (sizes.len() + 1)) {
        for pixel in indices(sizes) {
            let point: Vec<f64> =
                pixel.slice().iter().zip(sizes).rev().map(coordinate).chain([1.0]).collect();
            grid.extend(
                matrix
                    .chunks(point.len())
                    .map(|row| row.iter().zip(&point).map(|(a, b)| a * b).sum::<f64>()),
            );
        }
    }
    grid
}
