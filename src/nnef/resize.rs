//! Resize, under our own name. `stock_resize` saves it under tract's where those can say it.

use super::arguments::{Arguments, Dumped, InNnef, declare, dims, float, invoke, list};
use crate::ops::Resize;
use crate::ops::resize::Target;
use crate::spec::resize::{Request, Resizing};
use tract_nnef::internal::*;
use tract_nnef::ser::{logical, numeric, string, tuple_4};

/// A target is its axis, then its scale, its size and its stand-in, each as a list of at most one.
const PARAMETERS: &str = "targets: (integer, string[], string[], string[])[], mode: string, \
    coordinates: string, nearest_mode: string, aspect_ratio: string, cubic_coeff_a: string, \
    antialias: logical, exclude_outside: logical, extrapolation_value: string";

type SavedTarget = (i64, TVec<String>, TVec<String>, TVec<String>);

impl InNnef for Resize {
    fn register(registry: &mut Registry) {
        declare(registry, "resize", PARAMETERS, 1, load);
        registry.register_dumper(dump);
    }
}

fn dump_target(Target { axis, request, stand_in }: &Target) -> RValue {
    let (scale, size) = match request {
        Some(Request::Scale(scale)) => (Some(*scale), None),
        Some(Request::Size(size)) => (None, Some(size)),
        None => (None, None),
    };
    tuple_4(numeric(axis), list(scale, float), dims(size), dims(stand_in))
}

fn dump(ast: &mut IntoAst, node: &TypedNode, op: &Resize) -> Dumped {
    let resizing = &op.resizing;
    let named = [
        ("targets", list(&op.targets, dump_target)),
        ("mode", string(resizing.mode_name())),
        ("coordinates", string(resizing.coordinates.name())),
        ("nearest_mode", string(resizing.nearest_mode.name())),
        ("aspect_ratio", string(resizing.aspect_ratio.name())),
        ("cubic_coeff_a", float(resizing.cubic_coeff_a)),
        ("antialias", logical(resizing.antialias)),
        ("exclude_outside", logical(resizing.exclude_outside)),
        ("extrapolation_value", float(resizing.extrapolation_value)),
    ];
    invoke(ast, node, "resize", &named)
}

fn load_target(arguments: &Arguments, saved: &SavedTarget) -> TractResult<Target> {
    let (axis, scale, size, stand_in) = saved;
    let scale =
        scale.first().map(|scale| scale.parse()).transpose().context("a scale is no number")?;
    let size = arguments.parse_dims(size)?.pop();
    Ok(Target {
        axis: (*axis).try_into().context("an axis is negative")?,
        request: scale.map(Request::Scale).or(size.map(Request::Size)),
        stand_in: arguments.parse_dims(stand_in)?.pop(),
    })
}

fn load(builder: &mut ModelBuilder, invocation: &ResolvedInvocation) -> TractResult<Value> {
    let mut arguments = Arguments { builder, invocation };
    let resizing = Resizing {
        mode: arguments.parse("mode")?,
        coordinates: arguments.parse("coordinates")?,
        nearest_mode: arguments.parse("nearest_mode")?,
        aspect_ratio: arguments.parse("aspect_ratio")?,
        cubic_coeff_a: arguments.float("cubic_coeff_a")?,
        antialias: arguments.get("antialias")?,
        exclude_outside: arguments.get("exclude_outside")?,
        extrapolation_value: arguments.float("extrapolation_value")?,
    };
    let saved: TVec<SavedTarget> = arguments.get("targets")?;
    let targets = saved.iter().map(|saved| load_target(&arguments, saved));
    let op = Resize::new(resizing, targets.collect::<TractResult<_>>()?)?;
    arguments.wire(op)
}
