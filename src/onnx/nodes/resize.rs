//! Resize and Upsample.

use super::build::{FromOnnx, is_standard, wired, with_plain_integers};
use crate::onnx::attributes::flag;
use crate::onnx::stock::{Builder, Built, stock};
use crate::ops::resize::{Target, read_requests};
use crate::ops::wiring::Wiring;
use crate::ops::{Resize, constant};
use crate::spec::resize::{Coordinates, NearestMode, Request, Resizing};
use tract_core::ops::array::TypedConcat;
use tract_onnx::model::{ParsingContext, optional_inputs};
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::*;

/// A list of scales or sizes is refused past this length, before anything is made for each value.
const MAX_RANK: usize = 64;

impl FromOnnx for Resize {
    const BUILDERS: &[(&str, Builder)] = &[("Resize", resize), ("Upsample", resize)];
}

/// A node of any opset. The positions count the inputs that have a name.
struct ResizeNode {
    resizing: Resizing,
    axes: Option<Vec<i64>>,
    region: Option<usize>,
    /// The scales and the sizes, of which all but one are absent or empty.
    lists: Vec<usize>,
    /// Scales that are an attribute.
    scales: Option<Vec<f32>>,
}

fn resize(context: &ParsingContext, node: &NodeProto) -> Built {
    if !is_standard(node) {
        return stock(context, node);
    }
    let node = match node.op_type == "Upsample" || context.onnx_operator_set_version <= 10 {
        true => ResizeNode::up_to_opset_10(node)?,
        false => ResizeNode::from_opset_11(node)?,
    };
    wired::<Resize>("Resize", 1, move |model: &mut TypedModel, name: &str, inputs: &[OutletId]| {
        let inputs = with_plain_integers(model, name, inputs, 0)?;
        node.wire(model, name, &inputs)
    })
}

impl ResizeNode {
    fn up_to_opset_10(node: &NodeProto) -> TractResult<Self> {
        let resizing = Resizing {
            mode: node.get_attr_opt("mode")?.unwrap_or("nearest").parse()?,
            coordinates: Coordinates::Asymmetric,
            nearest_mode: NearestMode::Simple,
            ..Resizing::default()
        };
        let scales = match node.get_attr_opt("height_scale")? {
            Some(height) => Some(vec![1.0, 1.0, height, node.get_attr("width_scale")?]),
            None => node.get_attr_opt_vec("scales")?,
        };
        let lists = optional_inputs(node).nth(1).flatten().into_iter().collect();
        Ok(Self { resizing, axes: None, region: None, lists, scales })
    }

    fn from_opset_11(node: &NodeProto) -> TractResult<Self> {
        let text = |name, default| node.get_attr_opt(name).map(|text| text.unwrap_or(default));
        let resizing = Resizing {
            mode: text("mode", "nearest")?.parse()?,
            coordinates: text("coordinate_transformation_mode", "half_pixel")?.parse()?,
            nearest_mode: text("nearest_mode", "round_prefer_floor")?.parse()?,
            aspect_ratio: text("keep_aspect_ratio_policy", "stretch")?.parse()?,
            cubic_coeff_a: node.get_attr_opt("cubic_coeff_a")?.unwrap_or(-0.75),
            antialias: flag(node, "antialias")?,
            exclude_outside: flag(node, "exclude_outside")?,
            extrapolation_value: node.get_attr_opt("extrapolation_value")?.unwrap_or(0.0),
        };
        Ok(Self {
            resizing,
            axes: node.get_attr_opt_vec("axes")?,
            region: optional_inputs(node).nth(1).flatten(),
            lists: optional_inputs(node).skip(2).take(2).flatten().collect(),
            scales: None,
        })
    }

    fn axes(&self, rank: usize) -> TractResult<Vec<usize>> {
        let Some(axes) = &self.axes else { return Ok((0..rank).collect()) };
        let rank = rank as i64;
        ensure!(
            axes.iter().all(|axis| (-rank..rank).contains(axis)),
            "axes is {axes:?}, expected axes of an input of rank {rank}"
        );
        Ok(axes.iter().map(|axis| axis.rem_euclid(rank) as usize).collect())
    }

    fn wire(
        &self,
        model: &mut TypedModel,
        name: &str,
        inputs: &[OutletId],
    ) -> TractResult<TVec<OutletId>> {
        let shape = model.outlet_fact(*inputs.first().context("there is no input")?)?.shape.clone();
        let axes = self.axes(shape.len())?;
        let is_filled = |list: &OutletId| {
            model.outlet_fact(*list).is_ok_and(|it| it.shape.volume() != 0.into())
        };
        // Of both, tract takes the scales, and some exporters count on that.
        let list = self.lists.iter().map(|&at| inputs[at]).find(is_filled);
        let requests = match (&self.scales, list) {
            (Some(scales), _) => scales.iter().map(|&scale| Some(Request::Scale(scale))).collect(),
            (None, Some(list)) => known_requests(model, list)?.unwrap_or(vec![None; axes.len()]),
            (None, None) => bail!("there are neither scales nor sizes, expected one of them"),
        };
        ensure!(
            requests.len() == axes.len(),
            "there are {} scales or sizes, expected {}",
            requests.len(),
            axes.len()
        );
        let targets = axes.into_iter().zip(requests).map(|(axis, it)| Target::new(axis, it));
        let op =
            Resize::new(self.resizing, targets.collect())?.for_input(&shape, &model.symbols)?;
        let mut wires = tvec![inputs[0]];
        wires.extend(list.filter(|_| op.is_dynamic()));
        if op.crops() {
            wires.push(inputs[self.region.context("roi is missing, expected it for a crop")?]);
        }
        model.add_op(name, op, &wires)
    }
}

/// The values of a list as far as they are known, if its length is. Exporters put a constant batch
/// and channels in front of sizes that they compute, and the next Conv needs to know its channels.
fn known_requests(model: &TypedModel, list: OutletId) -> TractResult<Option<Vec<Option<Request>>>> {
    rule_if_some!(len = model.outlet_fact(list)?.shape.volume().as_i64());
    ensure!(len <= MAX_RANK as i64, "there are {len} scales or sizes, expected one for each axis");
    if let Some(values) = constant(model, list) {
        return Ok(Some(read_requests(values)?.into_iter().map(Some).collect()));
    }
    let node = model.node(list.node);
    if !node.op_is::<TypedConcat>() {
        return Ok(Some(vec![None; len as usize]));
    }
    let parts = node.inputs.iter().map(|&part| known_requests(model, part));
    Ok(parts.collect::<TractResult<Option<Vec<_>>>>()?.map(|parts| parts.concat()))
}
