//! DeformConv's attributes, and one call of it.

use super::PerAxis;
use super::element::Element;
use super::limits;
use super::pooling::{PoolAxis, Pooling, Window};
use std::fmt;
use tract_core::internal::*;

const MAX_AXES: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Deformation {
    pub window: Window,
    pub groups: usize,
    pub offset_groups: usize,
    pub has_bias: bool,
    pub has_mask: bool,
}

/// Something about each input of a DeformConv.
pub struct DeformInputs<T> {
    pub image: T,
    pub weights: T,
    pub offsets: T,
    pub bias: Option<T>,
    pub mask: Option<T>,
}

impl fmt::Display for Deformation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, group: {}, offset_group: {}", self.window, self.groups, self.offset_groups)
    }
}

fn check_shape(name: &str, shape: &[TDim], expected: &[TDim]) -> TractResult<()> {
    let differs = shape.iter().zip(expected).any(|(a, b)| limits::differ(a, b));
    ensure!(
        shape.len() == expected.len() && !differs,
        "{name} has shape {shape:?}, expected {expected:?}"
    );
    Ok(())
}

impl Deformation {
    /// From ONNX's order: X, W, offset, B and mask.
    pub fn inputs<T>(&self, inputs: impl IntoIterator<Item = T>) -> TractResult<DeformInputs<T>> {
        let mut inputs = inputs.into_iter();
        let mut next = |name| inputs.next().with_context(|| format!("the input {name} is missing"));
        let named = DeformInputs {
            image: next("X")?,
            weights: next("W")?,
            offsets: next("offset")?,
            bias: self.has_bias.then(|| next("B")).transpose()?,
            mask: self.has_mask.then(|| next("mask")).transpose()?,
        };
        ensure!(inputs.next().is_none(), "there are more inputs than expected");
        Ok(named)
    }

    pub fn output_shape(&self, inputs: &DeformInputs<&[TDim]>) -> TractResult<TVec<TDim>> {
        let Self { window, groups, offset_groups, .. } = self;
        let axes = window.rank();
        ensure!(axes <= MAX_AXES, "there are {axes} spatial axes, expected at most {MAX_AXES}");
        let mut shape = window.pooled_shape(inputs.image)?;
        let channels = &inputs.image[1];
        let filters = inputs.weights.first().context("W is a scalar, expected filters")?;
        for (name, parts, whole) in [
            ("group", groups, channels),
            ("group", groups, filters),
            ("offset_group", offset_groups, channels),
        ] {
            ensure!(
                (1..=limits::MAX_WINDOW_ATTRIBUTE).contains(parts)
                    && whole.as_i64().is_none_or(|whole| whole % *parts as i64 == 0),
                "{name} is {parts}, expected a divisor of {whole} channels"
            );
        }
        let leading = [filters.clone(), channels.clone() / *groups];
        let kernel = window.kernel.iter().map(ToDim::to_dim);
        check_shape("W", inputs.weights, &leading.into_iter().chain(kernel).collect::<TVec<_>>())?;
        let taps = limits::byte_size(&[&window.kernel[..], &[*offset_groups]].concat(), 1)?;
        shape[1] = (taps as i64 * axes as i64).into();
        check_shape("offset", inputs.offsets, &shape)?;
        if let Some(mask) = inputs.mask {
            shape[1] = taps.into();
            check_shape("mask", mask, &shape)?;
        }
        if let Some(bias) = inputs.bias {
            check_shape("B", bias, std::slice::from_ref(filters))?;
        }
        shape[1] = filters.clone();
        Ok(shape)
    }
}

pub struct DeformCall<'a> {
    pub inputs: DeformInputs<&'a Tensor>,
    pub element: Element,
    pub axes: PerAxis<PoolAxis>,
    pub channels: usize,
    pub groups: usize,
    pub offset_groups: usize,
    /// `[items, filters, spatial...]`.
    pub output: PerAxis<usize>,
}

impl<'a> DeformCall<'a> {
    /// `output` is what `output_shape` has made of these inputs.
    pub fn new(
        deformation: &Deformation,
        inputs: DeformInputs<&'a Tensor>,
        output: PerAxis<usize>,
    ) -> TractResult<Self> {
        let element = Element::float(inputs.image.datum_type(), "X")?;
        let Deformation { groups, offset_groups, .. } = *deformation;
        let axes = Pooling::new(&deformation.window, None, inputs.image.shape())?.axes;
        let channels = inputs.image.shape()[1];
        let outputs = limits::byte_size(&output, element.size())? / element.size();
        ensure!(
            outputs == 0 || inputs.image.len() > 0,
            "X has shape {:?}, expected some elements",
            inputs.image.shape()
        );
        let call = Self { inputs, element, axes, channels, groups, offset_groups, output };
        limits::check_work(call.work())?;
        Ok(call)
    }

    /// Whether an f32 holds the regular position of every tap exactly.
    pub fn counts_in_f32(&self) -> bool {
        self.axes.iter().all(|axis| {
            let window = limits::work([axis.kernel, axis.dilation]);
            let windows = limits::work([axis.output, axis.stride]);
            window.saturating_add(windows).max(axis.input as u64) < 1 << 23
        })
    }

    /// Multiplications.
    pub fn work(&self) -> u64 {
        limits::work(self.output.iter().copied().chain([self.depth()]))
    }

    /// Positions of the kernel.
    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.kernel).product()
    }

    /// Samples that one filter weighs.
    pub fn depth(&self) -> usize {
        self.taps().saturating_mul(self.channels / self.groups)
    }

    /// Of one plane of the image.
    pub fn pixels(&self) -> usize {
        self.axes.iter().map(|axis| axis.input).product()
    }

    /// Of one plane of the output.
    pub fn points(&self) -> usize {
        self.output[2..].iter().product()
    }
}
