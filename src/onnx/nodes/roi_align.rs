//! RoiAlign.

use super::build::{FromOnnx, is_standard, wired, with_plain_integers};
use crate::onnx::attributes;
use crate::onnx::stock::{Builder, Built, stock};
use crate::ops::RoiAlign;
use crate::ops::wiring::Wiring;
use crate::spec::roi::Binning;
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::*;

impl FromOnnx for RoiAlign {
    const BUILDERS: &[(&str, Builder)] = &[("RoiAlign", roi_align)];
}

fn roi_align(context: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) {
        return stock(context, node);
    }
    let half_pixel = match node.get_attr_opt("coordinate_transformation_mode")? {
        None => context.onnx_operator_set_version >= 16,
        Some("half_pixel") => true,
        Some("output_half_pixel") => false,
        Some(other) => bail!(
            "coordinate_transformation_mode is {other:?}, expected half_pixel or output_half_pixel"
        ),
    };
    let op = RoiAlign::new(binning(node, half_pixel)?)?;
    wired::<RoiAlign>(
        "RoiAlign",
        1,
        move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
            let inputs = with_plain_integers(model, name, inputs, 2)?;
            model.add_op(name, op.clone(), &inputs)
        },
    )
}

pub fn binning(node: &NodeProto, half_pixel: bool) -> TractResult<Binning> {
    let bins = |name| attributes::length(node, name).map(|len| len.unwrap_or(1));
    // PyTorch writes -1 where ONNX has 0.
    let sampling_ratio = node.get_attr_opt::<i64>("sampling_ratio")?.unwrap_or(0).max(0);
    Ok(Binning {
        bins: [bins("output_height")?, bins("output_width")?],
        spatial_scale: node.get_attr_opt("spatial_scale")?.unwrap_or(1.0),
        sampling_ratio: sampling_ratio.try_into()?,
        reduction: node.get_attr_opt("mode")?.unwrap_or("avg").parse()?,
        half_pixel,
    })
}
