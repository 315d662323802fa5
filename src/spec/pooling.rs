//! Pooling windows, and their geometry on one input.

use super::PerAxis;
use super::element::Element;
use super::limits::{self, MAX_WINDOW_ATTRIBUTE};
use std::ops::Range;
use tract_core::internal::*;

/// Rows below this length fill no vector, so they are joined where the window allows.
const SHORT_ROW: usize = 16;

/// How a pooling window extends past the input.
///
/// ```
/// use tract_spatial::{Pads, Window};
///
/// let window = Window::new(&[3, 3])?.with_pads(Pads::SameUpper)?;
/// # Ok::<(), tract_core::prelude::TractError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Pads {
    /// No padding, and `ceil_mode` has no effect.
    #[default]
    Valid,
    /// Pads as ONNX lists them: the start of every axis, then the end of every axis.
    Explicit {
        /// Twice as many values as there are spatial axes.
        pads: Vec<usize>,
        /// Keeps a last, partial window, unless it would start past the input.
        ceil_mode: bool,
    },
    /// One output per stride, with any odd pad at the end.
    SameUpper,
    /// One output per stride, with any odd pad at the start.
    SameLower,
}

/// A validated pooling window.
///
/// ```
/// use tract_spatial::{Pads, Window};
///
/// let pads = Pads::Explicit { pads: vec![1; 4], ceil_mode: false };
/// let stem = Window::new(&[3, 3])?.with_strides(&[2, 2])?.with_pads(pads)?;
/// assert!(stem.with_dilations(&[0, 1]).is_err());
/// # Ok::<(), tract_core::prelude::TractError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub(crate) kernel: PerAxis<usize>,
    pub(crate) strides: PerAxis<usize>,
    pub(crate) dilations: PerAxis<usize>,
    pub(crate) pads: Pads,
}

fn check_attribute(name: &str, values: &[usize], len: usize, least: usize) -> TractResult<()> {
    ensure!(values.len() == len, "{name} is {values:?}, expected {len} values");
    ensure!(
        values.iter().all(|value| (least..=MAX_WINDOW_ATTRIBUTE).contains(value)),
        "{name} is {values:?}, expected values from {least} to {MAX_WINDOW_ATTRIBUTE}"
    );
    Ok(())
}

impl Window {
    /// A window of this size on each spatial axis, with stride 1, no dilation and no padding.
    pub fn new(kernel: &[usize]) -> TractResult<Self> {
        ensure!(
            (1..=limits::MAX_SPATIAL_AXES).contains(&kernel.len()),
            "kernel_shape has {} values, expected 1 to {}",
            kernel.len(),
            limits::MAX_SPATIAL_AXES
        );
        check_attribute("kernel_shape", kernel, kernel.len(), 1)?;
        let ones = PerAxis::from_elem(1, kernel.len());
        Ok(Self {
            kernel: kernel.into(),
            strides: ones.clone(),
            dilations: ones,
            pads: Pads::Valid,
        })
    }

    /// Sets the distance between windows.
    pub fn with_strides(self, strides: &[usize]) -> TractResult<Self> {
        check_attribute("strides", strides, self.rank(), 1)?;
        Ok(Self { strides: strides.into(), ..self })
    }

    /// Sets the distance between the taps of a window.
    pub fn with_dilations(self, dilations: &[usize]) -> TractResult<Self> {
        check_attribute("dilations", dilations, self.rank(), 1)?;
        Ok(Self { dilations: dilations.into(), ..self })
    }

    /// Sets the padding.
    pub fn with_pads(self, pads: Pads) -> TractResult<Self> {
        if let Pads::Explicit { pads, .. } = &pads {
            check_attribute("pads", pads, 2 * self.rank(), 0)?;
        }
        Ok(Self { pads, ..self })
    }

    pub(crate) fn rank(&self) -> usize {
        self.kernel.len()
    }

    pub(crate) fn extent(&self, axis: usize) -> i64 {
        (self.kernel[axis] as i64 - 1) * self.dilations[axis] as i64 + 1
    }

    /// The pads that do not depend on the input's size.
    pub(crate) fn explicit_pads(&self, axis: usize) -> (i64, i64) {
        match &self.pads {
            Pads::Explicit { pads, .. } => (pads[axis] as i64, pads[self.rank() + axis] as i64),
            _ => (0, 0),
        }
    }

    /// Whether each element is its own window.
    pub(crate) fn is_identity(&self) -> bool {
        (0..self.rank()).all(|axis| {
            (self.kernel[axis], self.strides[axis], self.explicit_pads(axis)) == (1, 1, (0, 0))
        })
    }

    /// Whether every window is sure to hold an element of `input`.
    pub(crate) fn is_never_empty(&self, input: &[TDim]) -> bool {
        input[2..].iter().enumerate().all(|(axis, size)| {
            let (before, after) = self.explicit_pads(axis);
            let dilation = self.dilations[axis] as i64;
            let unpadded = before == 0 && !matches!(self.pads, Pads::SameUpper | Pads::SameLower);
            before.max(after) < self.extent(axis)
                && (unpadded || size.as_i64().unwrap_or(1) >= dilation)
        })
    }

    pub(crate) fn check_rank(&self, rank: usize) -> TractResult<()> {
        let axes = limits::spatial_axes(rank)?;
        ensure!(
            axes == self.rank(),
            "kernel_shape is {:?}, expected {axes} values for an input of rank {rank}",
            self.kernel
        );
        Ok(())
    }

    /// Every padding rule gives `(input + slack) / stride` windows.
    fn slack(&self, axis: usize) -> i64 {
        let stride = self.strides[axis] as i64;
        let (before, after) = self.explicit_pads(axis);
        let whole_windows = before + after - self.extent(axis) + stride;
        match self.pads {
            Pads::SameUpper | Pads::SameLower => stride - 1,
            Pads::Explicit { ceil_mode: true, .. } => whole_windows.min(before) + stride - 1,
            _ => whole_windows,
        }
    }

    fn count(&self, axis: usize, input: i64) -> TractResult<i64> {
        let room = input.checked_add(self.slack(axis)).filter(|room| *room >= 0);
        let room = room.with_context(|| {
            let extent = self.extent(axis);
            format!("the window spans {extent} on spatial axis {axis}, expected it to fit the padded input of {input}")
        })?;
        Ok(room / self.strides[axis] as i64)
    }

    pub(crate) fn pooled_shape(&self, input: &[TDim]) -> TractResult<TVec<TDim>> {
        self.check_rank(input.len())?;
        let spatial = input[2..].iter().enumerate().map(|(axis, size)| match size.as_i64() {
            Some(size) => self.count(axis, size).map(TDim::Val),
            None => Ok((size.clone() + self.slack(axis)) / self.strides[axis]),
        });
        input[..2].iter().cloned().map(Ok).chain(spatial).collect()
    }

    /// The pads before and after an axis of this size.
    pub(crate) fn pads_at(&self, axis: usize, input: i64) -> TractResult<(i64, i64)> {
        let last_start = (self.count(axis, input)? - 1) * self.strides[axis] as i64;
        let same = (last_start + self.extent(axis) - input).max(0);
        Ok(match self.pads {
            Pads::SameUpper => (same / 2, same - same / 2),
            Pads::SameLower => (same - same / 2, same / 2),
            _ => self.explicit_pads(axis),
        })
    }

    fn axis(&self, axis: usize, input: usize) -> TractResult<PoolAxis> {
        let output = self.count(axis, input as i64)?;
        let stride = self.strides[axis];
        let (before, _) = self.pads_at(axis, input as i64)?;
        let kernel = self.kernel[axis];
        let dilation = self.dilations[axis];
        Ok(PoolAxis { input, output: output.try_into()?, kernel, stride, dilation, before })
    }
}

impl std::fmt::Display for Window {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "kernel {:?}, strides {:?}, dilations {:?}, {:?}",
            self.kernel, self.strides, self.dilations, self.pads
        )
    }
}

/// A window on one axis of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolAxis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: i64,
}

impl PoolAxis {
    /// Each element is its own window.
    pub fn identity(len: usize) -> Self {
        Self { input: len, output: len, kernel: 1, stride: 1, dilation: 1, before: 0 }
    }

    /// The input coordinate of a tap, which may be in the padding.
    #[inline(always)]
    pub fn coordinate(&self, output: usize, tap: usize) -> i64 {
        output as i64 * self.stride as i64 + tap as i64 * self.dilation as i64 - self.before
    }

    /// The taps that land in the input for a window between `first` and `last`, both included.
    #[inline(always)]
    pub fn taps(&self, first: usize, last: usize) -> Range<usize> {
        let taps_within = |distance| self.taps_within(distance).min(self.kernel as u64) as usize;
        taps_within(-self.coordinate(last, 0))
            ..taps_within(self.input as i64 - self.coordinate(first, 0))
    }

    /// The taps of a window that land in the input, as if the window had no end.
    #[inline(always)]
    pub fn lattice(&self, output: usize) -> Range<u64> {
        let start = self.coordinate(output, 0);
        self.taps_within(-start)..self.taps_within(self.input as i64 - start)
    }

    /// The taps that are less than `distance` from the first.
    #[inline(always)]
    fn taps_within(&self, distance: i64) -> u64 {
        let distance = distance.max(0) as u64;
        if self.dilation == 1 { distance } else { distance.div_ceil(self.dilation as u64) }
    }

    /// The elements from the first tap of a window to its last.
    pub fn extent(&self) -> usize {
        (self.kernel - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    /// No window has more real elements.
    pub fn most_taps(&self) -> usize {
        self.kernel.min(self.input.div_ceil(self.dilation))
    }

    /// Whether one of these windows reaches the padding.
    pub fn is_padded(&self, outputs: &Range<usize>) -> bool {
        self.coordinate(outputs.start, 0) < 0
            || self.coordinate(outputs.end - 1, self.kernel - 1) >= self.input as i64
    }

    /// The windows that do not reach the padding.
    pub fn interior(&self) -> Range<usize> {
        let starting_before = |coordinate: i64| {
            let distance = (coordinate + self.before).max(0) as u64;
            distance.div_ceil(self.stride as u64).min(self.output as u64) as usize
        };
        let span = self.coordinate(0, self.kernel - 1) + self.before;
        let start = starting_before(0);
        start..starting_before(self.input as i64 - span).max(start)
    }

    /// Whether every window is sure to hold a real element. There is at least one window.
    pub fn is_never_empty(&self) -> bool {
        self.dilation <= self.input
            && [0, self.output - 1].iter().all(|&at| !self.taps(at, at).is_empty())
    }

    /// The part of the input under some windows.
    pub fn inputs(&self, outputs: &Range<usize>) -> Range<usize> {
        let inside = |coordinate: i64| coordinate.clamp(0, self.input as i64) as usize;
        inside(self.coordinate(outputs.start, 0))
            ..inside(self.coordinate(outputs.end - 1, self.kernel - 1) + 1)
    }

    /// Some of the windows, on the part of the input that is under them.
    pub fn band(&self, outputs: &Range<usize>) -> Self {
        let inputs = self.inputs(outputs);
        let before = inputs.start as i64 - self.coordinate(outputs.start, 0);
        Self { input: inputs.len(), output: outputs.len(), before, ..*self }
    }

    /// One axis that does the work of this one and of the next, `inner`, in row-major order.
    fn join(&self, inner: &Self) -> Option<Self> {
        let len = inner.input;
        if self.reach().saturating_mul(len as u64) >= 1 << 30 {
            return None;
        }
        let scaled = Self { input: self.input * len, before: self.before * len as i64, ..*self };
        let is_covered = (inner.kernel, inner.output, inner.before) == (len, 1, 0);
        if is_covered && (inner.dilation, self.dilation) == (1, 1) {
            return Some(Self { kernel: self.kernel * len, stride: self.stride * len, ..scaled });
        }
        let is_kept = *inner == Self::identity(len) && len < SHORT_ROW && self.stride == 1;
        is_kept.then(|| Self { output: self.output * len, dilation: self.dilation * len, ..scaled })
    }

    /// From the first tap of the first window to the last tap of the last.
    pub fn reach(&self) -> u64 {
        (self.coordinate(self.output, self.kernel) + self.before) as u64
    }
}

/// How the positions of maxima are numbered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Numbering {
    /// Within a plane, the first spatial axis varies fastest.
    pub column_major: bool,
    /// Each plane counts from 0, as in PyTorch.
    pub per_plane: bool,
}

/// One call of max pooling.
#[derive(Clone, Debug)]
pub struct Pooling {
    pub planes: usize,
    pub axes: PerAxis<PoolAxis>,
    /// Without indices, the maximum is tract's: it skips NaN and is never below the lowest float.
    pub numbering: Option<Numbering>,
}

impl Pooling {
    pub fn element(datum_type: DatumType) -> TractResult<Element> {
        Element::of(datum_type, "the input")
            .ok()
            .filter(|element| element.is_float() || matches!(element, Element::U8 | Element::I8))
            .with_context(|| {
                format!("the input has type {datum_type:?}, expected a float, u8 or i8")
            })
    }

    pub fn new(
        window: &Window,
        numbering: Option<Numbering>,
        shape: &[usize],
    ) -> TractResult<Self> {
        window.check_rank(shape.len())?;
        limits::byte_size(shape, 1)?;
        let axes = shape[2..].iter().enumerate().map(|(axis, &size)| window.axis(axis, size));
        let pooling = Self {
            planes: shape[0] * shape[1],
            axes: axes.collect::<TractResult<_>>()?,
            numbering,
        };
        limits::byte_size(&pooling.output_shape(shape), size_of::<i64>())?;
        limits::check_work(pooling.work())?;
        Ok(pooling)
    }

    pub fn output_shape(&self, input: &[usize]) -> PerAxis<usize> {
        input[..2].iter().copied().chain(self.axes.iter().map(|axis| axis.output)).collect()
    }

    /// The same pooling on as few axes as possible, so that its rows are long.
    pub fn joined(&self) -> Self {
        let is_unit =
            |axis: &PoolAxis| (axis.input, axis.output) == (1, 1) && !axis.taps(0, 0).is_empty();
        let mut axes: PerAxis<_> = self.axes.iter().copied().filter(|it| !is_unit(it)).collect();
        if axes.is_empty() {
            axes.push(PoolAxis::identity(1));
        }
        while let [.., outer, inner] = &mut axes[..]
            && !self.numbering.is_some_and(|numbering| numbering.column_major)
            && let Some(both) = outer.join(inner)
        {
            *outer = both;
            axes.pop();
        }
        Self { axes, ..*self }
    }

    pub fn input_plane(&self) -> usize {
        self.axes.iter().map(|axis| axis.input).product()
    }

    pub fn output_plane(&self) -> usize {
        self.axes.iter().map(|axis| axis.output).product()
    }

    /// Comparisons, when the axes are reduced one by one from the innermost.
    pub fn work(&self) -> u64 {
        let pass = |(index, axis): (usize, &PoolAxis)| {
            let outer = self.axes[..index].iter().map(|axis| axis.input);
            let inner = self.axes[index..].iter().map(|axis| axis.output);
            let taps = axis.most_taps().max(1);
            limits::work(outer.chain(inner).chain([self.planes, taps]))
        };
        self.axes.iter().enumerate().map(pass).fold(0, u64::saturating_add)
    }

    /// What one step along `axis` adds to an index.
    pub fn index_step(&self, axis: usize) -> usize {
        let column_major = self.numbering.is_some_and(|numbering| numbering.column_major);
        let faster = if column_major { &self.axes[..axis] } else { &self.axes[axis + 1..] };
        faster.iter().map(|axis| axis.input).product()
    }

    /// What one plane adds to an index.
    pub fn plane_step(&self) -> usize {
        if self.numbering.is_some_and(|numbering| numbering.per_plane) {
            0
        } else {
            self.input_plane()
        }
    }

    /// Whether positions and coordinates leave the top bits of a `u32` free.
    pub fn addressable_in_32_bits(&self) -> bool {
        self.input_plane() < 1 << 30 && self.axes.iter().all(|axis| axis.reach() < 1 << 30)
    }
}
