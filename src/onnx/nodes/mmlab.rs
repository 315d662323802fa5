//! The names under which mmdeploy and mmcv export our operators.

use super::build::wired;
use super::deform_conv::{DeformNode, positions};
use super::mmlab_attention;
use super::roi_align::binning;
use crate::onnx::attributes::{flag, length, lengths};
use crate::onnx::stock::{Builder, Built, stock};
use crate::onnx::typed_op_adapter::TypedOpAdapter;
use crate::ops::wiring::Wiring;
use crate::ops::{GridSample, RoiAlign};
use crate::spec::roi::Reduction;
use crate::spec::sampling::{Interpolation, Padding, Sampling};
use tract_core::ops::array::Slice;
use tract_core::ops::cast::cast;
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::*;

pub const BUILDERS: [(&str, Builder); 5] = [
    ("grid_sampler", |context, node| in_their_domain(context, node, grid_sampler)),
    ("MMCVRoiAlign", |context, node| in_their_domain(context, node, roi_align)),
    ("MMCVDeformConv2d", |context, node| in_their_domain(context, node, plain_conv)),
    ("MMCVModulatedDeformConv2d", |context, node| in_their_domain(context, node, modulated_conv)),
    ("MMCVMultiScaleDeformableAttention", |context, node| {
        in_their_domain(context, node, attention)
    }),
];

fn in_their_domain(
    context: &ParsingContext,
    node: &NodeProto,
    build: fn(&NodeProto) -> Built,
) -> Built {
    match &*node.domain {
        "mmdeploy" | "mmcv" => build(node),
        _ => stock(context, node),
    }
}

/// One of PyTorch's integer codes.
fn code<T: Copy>(node: &NodeProto, name: &str, values: [T; 3]) -> TractResult<T> {
    let code = length(node, name)?.unwrap_or(0);
    values.get(code).copied().with_context(|| format!("{name} is {code}, expected 0, 1 or 2"))
}

fn grid_sampler(node: &NodeProto) -> Built {
    use {Interpolation::*, Padding::*};
    let op = GridSample::new(Sampling {
        mode: code(node, "interpolation_mode", [Linear, Nearest, Cubic])?,
        padding: code(node, "padding_mode", [Zeros, Border, Reflection])?,
        align_corners: flag(node, "align_corners")?,
    });
    wired::<GridSample>(
        "GridSample",
        1,
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            model.add_op(name, op.clone(), inputs)
        },
    )
}

/// Each box starts with its item, as a float.
fn roi_align(node: &NodeProto) -> Built {
    let binning = binning(node, node.get_attr_opt::<i64>("aligned")? != Some(0))?;
    ensure!(
        binning.reduction == Reduction::Average,
        "mode is max, expected avg: mmcv takes the maximum of other values than ONNX does"
    );
    let op = RoiAlign::new(binning)?;
    wired::<RoiAlign>(
        "RoiAlign",
        1,
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            let &[image, rois] = inputs else {
                bail!("there are {} inputs, expected 2", inputs.len())
            };
            let shape = &model.outlet_fact(rois)?.shape;
            ensure!(
                shape.len() == 2 && shape[1] == 5.into(),
                "rois has shape {shape:?}, expected 5 values for each box"
            );
            let boxes = model.add_op(format!("{name}.boxes"), Slice::new(1, 1, 5), &[rois])?;
            let items = model.add_op(format!("{name}.column"), Slice::new(1, 0, 1), &[rois])?;
            let items = model.add_op(format!("{name}.list"), AxisOp::Rm(1), &items)?;
            let items = model.add_op(format!("{name}.items"), cast(DatumType::I64), &items)?;
            model.add_op(name, op.clone(), &[image, boxes[0], items[0]])
        },
    )
}

fn plain_conv(node: &NodeProto) -> Built {
    let [image, offsets, weights] = positions(node);
    conv(node, [image, weights, offsets, None, None])
}

fn modulated_conv(node: &NodeProto) -> Built {
    let [image, offsets, mask, weights, bias] = positions(node);
    conv(node, [image, weights, offsets, bias, mask])
}

fn conv(node: &NodeProto, positions: [Option<usize>; 5]) -> Built {
    // A module that was built with one number exports just that.
    let pair = |name| match length(node, name) {
        Ok(both) => Ok(both.map(|both| vec![both; 2])),
        Err(_) => lengths(node, name),
    };
    // mmdeploy lists each of the two pads of a plain convolution twice.
    let pads = pair("padding")?.map(|pads| match pads[..] {
        [top, bottom, left, right] => vec![top, left, bottom, right],
        _ => pads.repeat(2),
    });
    DeformNode {
        kernel: None,
        strides: pair("stride")?,
        dilations: pair("dilation")?,
        pads,
        groups: length(node, "groups")?,
        offset_groups: length(node, "deform_groups")?,
        positions,
    }
    .build()
}

fn attention(_: &NodeProto) -> Built {
    let wire = Arc::new(mmlab_attention::wire);
    let op = TypedOpAdapter { name: "DeformableAttention", outputs: 1, shape_input: Some(1), wire };
    Ok((Box::new(op), vec![]))
}
