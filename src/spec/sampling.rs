//! GridSample's attributes, and one call of it.

use super::PerAxis;
use super::element::{Element, Elements};
use super::formula::BoundGridExpr;
use super::limits::{self, MAX_TAPS};
use super::strided_index::StridedIndex;
use std::str::FromStr;
use tract_core::internal::*;

/// How the pixels around a point become one value.
///
/// ```
/// use tract_spatial::Interpolation;
///
/// assert_eq!("bicubic".parse::<Interpolation>()?, Interpolation::Cubic);
/// # Ok::<(), tract_core::prelude::TractError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Interpolation {
    /// Two pixels per axis.
    #[default]
    Linear,
    /// The closest pixel, with ties going to the even one.
    Nearest,
    /// Four pixels per axis, by cubic convolution with a = -0.75.
    Cubic,
}

impl Interpolation {
    /// Pixels per axis.
    pub(crate) const fn taps(self) -> usize {
        match self {
            Self::Nearest => 1,
            Self::Linear => 2,
            Self::Cubic => 4,
        }
    }

    /// The name in ONNX opset 16, which tract's NNEF uses too.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Linear => "bilinear",
            Self::Nearest => "nearest",
            Self::Cubic => "bicubic",
        }
    }
}

impl FromStr for Interpolation {
    type Err = TractError;

    fn from_str(name: &str) -> TractResult<Self> {
        Ok(match name {
            "linear" | "bilinear" => Self::Linear,
            "nearest" => Self::Nearest,
            "cubic" | "bicubic" => Self::Cubic,
            _ => bail!("mode is {name:?}, expected linear, nearest or cubic"),
        })
    }
}

/// What lies outside the image.
///
/// ```
/// use tract_spatial::Padding;
///
/// assert_eq!("border".parse::<Padding>()?, Padding::Border);
/// # Ok::<(), tract_core::prelude::TractError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Padding {
    /// Zero.
    #[default]
    Zeros,
    /// The closest pixel of the edge.
    Border,
    /// The image, mirrored at its edges.
    Reflection,
}

impl Padding {
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Zeros => "zeros",
            Self::Border => "border",
            Self::Reflection => "reflection",
        }
    }
}

impl FromStr for Padding {
    type Err = TractError;

    fn from_str(name: &str) -> TractResult<Self> {
        [Self::Zeros, Self::Border, Self::Reflection]
            .into_iter()
            .find(|padding| padding.name() == name)
            .with_context(|| {
                format!("padding_mode is {name:?}, expected zeros, border or reflection")
            })
    }
}

/// The attributes of GridSample. The default is ONNX's.
///
/// ```
/// use tract_spatial::{GridSample, Padding, Sampling};
///
/// let op = GridSample::new(Sampling { padding: Padding::Border, ..Sampling::default() });
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sampling {
    /// How the pixels around a point become one value.
    pub mode: Interpolation,
    /// What lies outside the image.
    pub padding: Padding,
    /// Whether -1 and 1 are the centres of the outer pixels, rather than their outer edges.
    pub align_corners: bool,
}

impl std::fmt::Display for Sampling {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{}, {} padding, align_corners: {}",
            self.mode.name(),
            self.padding.name(),
            self.align_corners
        )
    }
}

/// Where the channel axis is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Layout {
    /// `[N, C, spatial...]`
    #[default]
    Planar,
    /// `[N, spatial..., C]`
    ChannelLast,
}

impl Layout {
    /// Splits a shape of rank 2 or more into batch, channels and spatial axes.
    pub fn split<D>(self, shape: &[D]) -> (&D, &D, &[D]) {
        let last = shape.len() - 1;
        match self {
            Self::Planar => (&shape[0], &shape[1], &shape[2..]),
            Self::ChannelLast => (&shape[0], &shape[last], &shape[1..last]),
        }
    }

    /// The values of a point that lie side by side.
    pub fn values_per_point(self, channels: usize) -> usize {
        if self == Self::Planar { 1 } else { channels }
    }

    pub fn join<D: Clone>(self, batch: &D, channels: &D, spatial: &[D]) -> PerAxis<D> {
        let mut shape: PerAxis<D> = [batch].into_iter().chain(spatial).cloned().collect();
        shape.insert(if self == Self::Planar { 1 } else { shape.len() }, channels.clone());
        shape
    }
}

/// Checks an image against a grid `[N, points..., axes]`, as far as their dimensions are known.
pub fn check_grid<D: DimLike>(image: &[D], grid: &[D]) -> TractResult<()> {
    let axes = limits::spatial_axes(image.len())?;
    ensure!(
        grid.len() == image.len(),
        "the grid has shape {grid:?}, expected the rank of the image {image:?}"
    );
    let coordinates = &grid[axes + 1];
    ensure!(
        !limits::differ(&coordinates.to_dim(), &axes.to_dim()),
        "the grid has {coordinates} coordinates per point, expected {axes} for the image {image:?}"
    );
    ensure!(
        !limits::differ(&grid[0].to_dim(), &image[0].to_dim()),
        "the grid has batch {}, expected the image's {}",
        grid[0],
        image[0]
    );
    Ok(())
}

/// 8-bit values `q` stand for `(q - zero_point) * scale`.
#[derive(Clone, Copy, Debug)]
pub struct Requantization {
    pub input_zero: i32,
    /// The input's scale over the output's.
    pub scale: f32,
    pub output_zero: i32,
}

impl PartialEq for Requantization {
    fn eq(&self, other: &Self) -> bool {
        let bits = |q: &Self| (q.input_zero, q.scale.to_bits(), q.output_zero);
        bits(self) == bits(other)
    }
}

impl Eq for Requantization {}

/// A batch of images. The pixels of each are numbered in row-major order.
#[derive(Clone, Debug)]
pub struct Image<'a> {
    pub data: Elements<'a>,
    pub layout: Layout,
    /// Where each batch item starts.
    pub items: StridedIndex,
    pub channels: usize,
    /// Outermost first, which is the reverse of the order of a point's coordinates.
    pub sizes: PerAxis<usize>,
    /// Elements between planes if planar, and between pixels if channel-last.
    pub stride: usize,
}

impl<'a> Image<'a> {
    /// `shape` has passed `check_grid`.
    pub fn dense(data: Elements<'a>, shape: &[usize], layout: Layout) -> Self {
        let (&batch, &channels, sizes) = layout.split(shape);
        let pixels: usize = sizes.iter().product();
        Self {
            data,
            layout,
            items: StridedIndex::line(0, batch, channels * pixels),
            channels,
            sizes: sizes.into(),
            stride: if layout == Layout::Planar { pixels } else { channels },
        }
    }

    pub fn pixels(&self) -> usize {
        self.sizes.iter().product()
    }

    /// Elements from one channel to the next.
    pub fn channel_stride(&self) -> usize {
        if self.layout == Layout::Planar { self.stride } else { 1 }
    }

    /// Elements from one pixel to the next.
    pub fn pixel_stride(&self) -> usize {
        if self.layout == Layout::Planar { 1 } else { self.stride }
    }

    /// The element at which a channel of a batch item starts.
    pub fn start(&self, item: usize, channel: usize) -> usize {
        self.items.at(item) + channel * self.channel_stride()
    }
}

/// An image and the points at which to sample it.
#[derive(Clone, Debug)]
pub struct SampleInputs<'a> {
    pub sampling: Sampling,
    pub image: Image<'a>,
    /// One formula per coordinate, innermost axis first, over `batch * points` positions.
    pub grid: BoundGridExpr<'a>,
    /// Per batch item.
    pub points: usize,
    /// Points in a row of the grid.
    pub width: usize,
}

impl SampleInputs<'_> {
    pub fn batch(&self) -> usize {
        self.image.items.len()
    }

    /// Distinct pixels under one point.
    pub fn taps(&self) -> usize {
        self.image.sizes.iter().map(|&size| size.min(self.sampling.mode.taps())).product()
    }

    pub fn work(&self) -> u64 {
        limits::work([self.batch(), self.image.channels, self.points, self.taps()])
    }

    pub fn validate(&self) -> TractResult<()> {
        ensure!(
            self.image.pixels() > 0
                || [self.batch(), self.image.channels, self.points].contains(&0),
            "the image has spatial shape {:?}, expected at least one pixel to sample",
            self.image.sizes
        );
        ensure!(
            self.taps() <= MAX_TAPS,
            "each sample blends {} pixels, past the limit of {MAX_TAPS}",
            self.taps()
        );
        limits::check_work(self.work())
    }

    /// Whether f32 coordinates and 32-bit offsets can address every pixel.
    pub fn addressable_in_32_bits(&self) -> bool {
        self.image.pixels() <= i32::MAX as usize
            && self.image.sizes.iter().all(|&size| size <= 1 << 23)
            && self.grid.fits_f32()
    }

    /// The same for offsets that count elements.
    pub fn has_32_bit_offsets(&self) -> bool {
        let elements = self.image.pixels().saturating_mul(self.image.pixel_stride());
        self.addressable_in_32_bits() && elements <= u32::MAX as usize
    }
}

/// What a sampler writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputFormat {
    pub element: Element,
    pub layout: Layout,
    pub requantization: Option<Requantization>,
    /// Samples are multiplied and summed, so even `nearest` has to read pixels as numbers.
    pub weighted: bool,
}

impl OutputFormat {
    /// Whether pixels are copied bit for bit.
    pub fn is_verbatim(&self, inputs: &SampleInputs) -> bool {
        inputs.sampling.mode == Interpolation::Nearest
            && self.element == inputs.image.data.element
            && self.requantization.is_none()
            && !self.weighted
    }

    /// Whether a NaN coordinate makes a NaN sample, rather than picking a pixel.
    pub fn propagates_nan(&self, inputs: &SampleInputs) -> bool {
        inputs.sampling.mode != Interpolation::Nearest
            && (self.element.is_float() || self.requantization.is_some())
    }
}

/// One call, ready for any back end.
pub struct SampleCall<'a> {
    pub inputs: SampleInputs<'a>,
    pub output_format: OutputFormat,
    pub datum_type: DatumType,
    pub shape: PerAxis<usize>,
}
