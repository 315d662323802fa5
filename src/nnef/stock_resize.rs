//! Resize under tract's own names, so that stock tract loads our files and we run its files.

use super::arguments::{Arguments, Dumped, Named};
use super::stock::{intercept, load_original};
use crate::algebra::proof::quotient;
use crate::ops::resize::Target;
use crate::ops::resize::stock::{equivalent, on_every_axis};
use crate::ops::shape_input::host_values;
use crate::ops::{Resize, constant};
use crate::spec::resize::{
    AspectRatio, Coordinates, NearestMode, Request, Resizing, outcomes, scaled,
};
use crate::spec::sampling::Interpolation;
use tract_nnef::internal::*;
use tract_nnef::ser::{invocation, logical, numeric, string};

/// For the common attributes.
const CORE: &str = "tract_core_resize";

/// For all others. Its registry is only there after `with_onnx`.
const ONNX: &str = "tract_onnx_resize";

const NEAREST: &str = "nearest_upsample";
const LINEAR: &str = "multilinear_upsample";

pub fn register(nnef: &mut Nnef) {
    for registry in &mut nnef.registries {
        match &*registry.id.0 {
            "tract_core" => registry.register_dumper(dump_core),
            "tract_onnx" => registry.register_dumper(dump_onnx),
            _ => {}
        }
    }
    intercept(nnef, CORE, |builder, invocation| load_core(CORE, builder, invocation));
    intercept(nnef, NEAREST, |builder, invocation| load_core(NEAREST, builder, invocation));
    intercept(nnef, LINEAR, |builder, invocation| load_core(LINEAR, builder, invocation));
    intercept(nnef, ONNX, load_onnx);
}

/// A scale for each axis of the input, if those give the same result as the op's requests.
fn scales(op: &Resize, input: &[TDim]) -> Option<Vec<f32>> {
    let axes: Vec<_> = op.targets.iter().map(|it| (&input[it.axis], it.request.as_ref())).collect();
    let mut scales = vec![1.0; input.len()];
    for (target, outcome) in op.targets.iter().zip(outcomes(op.resizing.aspect_ratio, &axes)) {
        let outcome = outcome.filter(|_| target.stand_in.is_none())?;
        let from = &input[target.axis];
        let ratio = || match (outcome.length.as_i64(), from.as_i64()) {
            (Some(to), Some(from)) => Some(to as f32 / from as f32),
            _ => Some(quotient(&outcome.length, from)?.as_i64()? as f32),
        };
        let fits = |&scale: &f32| {
            Request::Scale(scale).validate().is_ok()
                && scaled(from, scale).as_ref() == Some(&outcome.length)
        };
        scales[target.axis] = outcome.scale.or_else(ratio).filter(fits)?;
    }
    Some(scales)
}

/// Whether each pixel is just repeated `scale` times, on an axis of any length.
fn repeats(resizing: &Resizing, scale: f32) -> bool {
    use {Coordinates::*, NearestMode::*};
    let always = match (resizing.coordinates, resizing.nearest_mode) {
        (HalfPixel | HalfPixelSymmetric | PytorchHalfPixel, RoundPreferFloor | RoundPreferCeil) => {
            true
        }
        (Asymmetric | TfHalfPixel, Floor | Simple) => true,
        (Asymmetric, RoundPreferFloor) => scale == 2.0,
        _ => false,
    };
    resizing.coordinates != Crop && (scale == 1.0 || (always && scale.fract() == 0.0))
}

/// The attributes in the most common form that gives the same result.
fn simplified(mut resizing: Resizing, scales: Option<&[f32]>) -> Resizing {
    let all = |test: &dyn Fn(f32) -> bool| scales.is_some_and(|it| it.iter().copied().all(test));
    if resizing.mode != Interpolation::Cubic {
        resizing.cubic_coeff_a = Resizing::default().cubic_coeff_a;
    }
    if resizing.mode != Interpolation::Nearest {
        resizing.nearest_mode = NearestMode::Floor;
    } else if resizing.coordinates != Coordinates::Crop && all(&|scale| repeats(&resizing, scale)) {
        resizing.coordinates = Coordinates::Asymmetric;
        resizing.nearest_mode = NearestMode::Floor;
    } else if resizing.nearest_mode == NearestMode::Simple && all(&|scale| scale >= 1.0) {
        resizing.nearest_mode = NearestMode::Floor;
    } else if resizing.nearest_mode == NearestMode::Simple && all(&|scale| scale <= 1.0) {
        resizing.nearest_mode = NearestMode::Ceil;
    }
    resizing
}

/// The shape of the output, if the op asks for exactly that.
fn sizes(op: &Resize, node: &TypedNode) -> Option<Tensor> {
    let is_size = |target: &Target| matches!(target.request, Some(Request::Size(_)));
    let stretches = op.resizing.aspect_ratio == AspectRatio::Stretch;
    let sizes: Vec<_> =
        node.outputs[0].fact.shape.iter().map(TDim::as_i64).collect::<Option<_>>()?;
    (stretches && op.targets.iter().all(is_size)).then(|| tensor1(&sizes))
}

fn common(resizing: &Resizing) -> Named {
    vec![
        ("coord_transformer", string(resizing.coordinates.name())),
        ("interpolator", string(resizing.mode_name())),
        ("nearest_mode", string(resizing.nearest_mode.name())),
    ]
}

fn dump_list(ast: &mut IntoAst, node: &TypedNode, name: &str, list: Tensor) -> TractResult<RValue> {
    Ok((*ast.konst_variable(format!("{}.{name}", node.name), &list.into_arc_tensor())?).clone())
}

fn dump_core(ast: &mut IntoAst, node: &TypedNode, op: &Resize) -> Dumped {
    let scales = scales(op, &ast.model.outlet_fact(node.inputs[0])?.shape);
    let resizing = simplified(op.resizing, scales.as_deref());
    rule_if!(!op.crops() && !resizing.antialias && !resizing.exclude_outside);
    rule_if!(resizing.cubic_coeff_a == Resizing::default().cubic_coeff_a);
    rule_if!(matches!(resizing.nearest_mode, NearestMode::Floor | NearestMode::RoundPreferCeil));
    let scales = scales.map(|scales| ("scales", tensor1(&scales)));
    rule_if_let!(Some((name, list)) = sizes(op, node).map(|sizes| ("sizes", sizes)).or(scales));
    let mut named = common(&resizing);
    named.push((name, dump_list(ast, node, name, list)?));
    Ok(Some(invocation(CORE, &[ast.mapping[&node.inputs[0]].clone()], &named)))
}

fn dump_onnx(ast: &mut IntoAst, node: &TypedNode, op: &Resize) -> Dumped {
    let input = &ast.model.outlet_fact(node.inputs[0])?.shape;
    rule_if_some!(scales = scales(op, input));
    let resizing = simplified(op.resizing, Some(&scales));
    rule_if!(
        resizing.nearest_mode != NearestMode::Simple && resizing.extrapolation_value.is_finite()
    );
    let mut named = common(&resizing);
    named.extend([
        ("cubic_coeff_a", numeric(resizing.cubic_coeff_a)),
        ("exclude_outside", logical(resizing.exclude_outside)),
        ("antialias", logical(resizing.antialias)),
        ("extrapolation_value", numeric(resizing.extrapolation_value)),
    ]);
    if op.crops() {
        rule_if_some!(ends = node.inputs.last().and_then(|&region| constant(ast.model, region)));
        let ends = host_values::<f32>(ends)?;
        rule_if!(ends.len() == 2 * op.targets.len());
        let mut region = [vec![0.0; scales.len()], vec![1.0; scales.len()]];
        for (at, target) in op.targets.iter().enumerate() {
            region[0][target.axis] = ends[at];
            region[1][target.axis] = ends[op.targets.len() + at];
        }
        named.push(("roi", dump_list(ast, node, "roi", tensor1(&region.concat()))?));
    }
    named.push(("scales", dump_list(ast, node, "scales", tensor1(&scales))?));
    Ok(Some(invocation(ONNX, &[ast.mapping[&node.inputs[0]].clone()], &named)))
}

/// tract's own loader checks the arguments. Its node is then left unread.
fn load_core(
    name: &str,
    builder: &mut ModelBuilder,
    invocation: &ResolvedInvocation,
) -> TractResult<Value> {
    let original = load_original(name, builder, invocation)?;
    let output: OutletId = original.to(builder)?;
    let node = builder.model.node(output.node);
    let Some(op) = equivalent(&builder.model, node)? else { return Ok(original) };
    let input = node.inputs[0];
    builder.wire(op, &[input])
}

fn load_onnx(builder: &mut ModelBuilder, invocation: &ResolvedInvocation) -> TractResult<Value> {
    let original = load_original(ONNX, builder, invocation)?;
    let output: OutletId = original.to(builder)?;
    let mut arguments = Arguments { builder, invocation };
    let resizing = Resizing {
        mode: arguments.parse("interpolator")?,
        coordinates: arguments.parse("coord_transformer")?,
        nearest_mode: arguments.parse("nearest_mode")?,
        aspect_ratio: AspectRatio::Stretch,
        cubic_coeff_a: arguments.get("cubic_coeff_a")?,
        antialias: arguments.get("antialias")?,
        exclude_outside: arguments.get("exclude_outside")?,
        extrapolation_value: arguments.get("extrapolation_value")?,
    };
    let model = &builder.model;
    let node = model.node(output.node);
    let list = |&input: &OutletId| constant(model, input).filter(|list| list.len() > 0);
    // The scales come first, then any sizes, then any region.
    let lists = node
        .inputs
        .len()
        .saturating_sub(1 + usize::from(resizing.coordinates == Coordinates::Crop));
    let op = match node.inputs.iter().skip(1).take(lists).find_map(list) {
        Some(list) => on_every_axis(model, node, resizing, list)?,
        None => None,
    };
    let Some(op) = op else { return Ok(original) };
    let region = node.inputs.last().filter(|_| op.crops());
    let inputs: TVec<_> = node.inputs[..1].iter().chain(region).copied().collect();
    builder.wire(op, &inputs)
}
