//! RoiAlign.

use super::arguments::{Arguments, Dumped, InNnef, declare, float, integers, invoke};
use crate::ops::RoiAlign;
use crate::spec::roi::Binning;
use tract_nnef::internal::*;
use tract_nnef::ser::{logical, numeric, string};

const PARAMETERS: &str = "bins: integer[], spatial_scale: string, sampling_ratio: integer, \
    mode: string, half_pixel: logical";

impl InNnef for RoiAlign {
    fn register(registry: &mut Registry) {
        declare(registry, "roi_align", PARAMETERS, 1, load);
        registry.register_dumper(dump);
    }
}

fn dump(ast: &mut IntoAst, node: &TypedNode, op: &RoiAlign) -> Dumped {
    let Binning { bins, spatial_scale, sampling_ratio, reduction, half_pixel } = op.binning;
    let named = [
        ("bins", integers(&bins)),
        ("spatial_scale", float(spatial_scale)),
        ("sampling_ratio", numeric(sampling_ratio)),
        ("mode", string(reduction.name())),
        ("half_pixel", logical(half_pixel)),
    ];
    invoke(ast, node, "roi_align", &named)
}

fn load(builder: &mut ModelBuilder, invocation: &ResolvedInvocation) -> TractResult<Value> {
    let mut arguments = Arguments { builder, invocation };
    let bins = arguments.lengths("bins")?;
    let op = RoiAlign::new(Binning {
        bins: bins[..].try_into().with_context(|| format!("bins is {bins:?}, expected two"))?,
        spatial_scale: arguments.float("spatial_scale")?,
        sampling_ratio: arguments.length("sampling_ratio")?,
        reduction: arguments.parse("mode")?,
        half_pixel: arguments.get("half_pixel")?,
    })?;
    arguments.wire(op)
}
