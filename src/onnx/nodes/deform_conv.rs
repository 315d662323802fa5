//! DeformConv.

use super::build::{FromOnnx, is_standard, wired};
use crate::onnx::attributes::{length, lengths};
use crate::onnx::stock::{Builder, Built, stock};
use crate::ops::DeformConv;
use crate::ops::wiring::Wiring;
use crate::spec::deform::Deformation;
use crate::spec::pooling::{Pads, Window};
use tract_onnx::model::{ParsingContext, optional_inputs};
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::*;

impl FromOnnx for DeformConv {
    const BUILDERS: &[(&str, Builder)] = &[("DeformConv", deform_conv)];
}

/// A node's attributes. The lists that it leaves out follow from the weights.
pub struct DeformNode {
    pub kernel: Option<Vec<usize>>,
    pub strides: Option<Vec<usize>>,
    pub dilations: Option<Vec<usize>>,
    pub pads: Option<Vec<usize>>,
    pub groups: Option<usize>,
    pub offset_groups: Option<usize>,
    /// Where X, W, offset, B and mask are among the inputs that have a name.
    pub positions: [Option<usize>; 5],
}

fn deform_conv(context: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) {
        return stock(context, node);
    }
    DeformNode {
        kernel: lengths(node, "kernel_shape")?,
        strides: lengths(node, "strides")?,
        dilations: lengths(node, "dilations")?,
        pads: lengths(node, "pads")?,
        groups: length(node, "group")?,
        offset_groups: length(node, "offset_group")?,
        positions: positions(node),
    }
    .build()
}

/// Where each of a node's first inputs is among those that have a name.
pub fn positions<const N: usize>(node: &NodeProto) -> [Option<usize>; N] {
    let mut positions = optional_inputs(node);
    std::array::from_fn(|_| positions.next().flatten())
}

impl DeformNode {
    pub fn build(self) -> Built {
        ensure!(
            !self.positions[..3].contains(&None),
            "an input is missing, expected X, W and offset"
        );
        wired::<DeformConv>(
            "DeformConv",
            1,
            move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
                let inputs: TVec<_> =
                    self.positions.iter().flatten().map(|&at| inputs[at]).collect();
                let op = DeformConv::of(Deformation {
                    window: self.window(&model.outlet_fact(inputs[1])?.shape)?,
                    groups: self.groups.unwrap_or(1),
                    offset_groups: self.offset_groups.unwrap_or(1),
                    has_bias: self.positions[3].is_some(),
                    has_mask: self.positions[4].is_some(),
                });
                model.add_op(name, op, &inputs)
            },
        )
    }

    fn window(&self, weights: &[TDim]) -> TractResult<Window> {
        let of_weights = || weights.iter().skip(2).map(DimLike::to_usize).collect();
        let kernel: Vec<usize> = self.kernel.clone().map_or_else(of_weights, Ok)?;
        let ones = vec![1; kernel.len()];
        let pads = self.pads.clone().unwrap_or(vec![0; 2 * kernel.len()]);
        Window::new(&kernel)?
            .with_strides(self.strides.as_ref().unwrap_or(&ones))?
            .with_dilations(self.dilations.as_ref().unwrap_or(&ones))?
            .with_pads(Pads::Explicit { pads, ceil_mode: false })
    }
}
