//! DeformConv.

use super::arguments::{Arguments, Dumped, InNnef, declare, invoke};
use super::pooling::{WINDOW, dump_window, load_window};
use crate::ops::DeformConv;
use crate::spec::deform::Deformation;
use tract_nnef::internal::*;
use tract_nnef::ser::{logical, numeric};

impl InNnef for DeformConv {
    fn register(registry: &mut Registry) {
        let own = "groups: integer, offset_groups: integer, has_bias: logical, has_mask: logical";
        declare(registry, "deform_conv", &format!("{WINDOW}, {own}"), 1, load);
        registry.register_dumper(dump);
    }
}

fn dump(ast: &mut IntoAst, node: &TypedNode, op: &DeformConv) -> Dumped {
    let Deformation { ref window, groups, offset_groups, has_bias, has_mask } = op.deformation;
    let mut named = dump_window(window);
    named.extend([
        ("groups", numeric(groups)),
        ("offset_groups", numeric(offset_groups)),
        ("has_bias", logical(has_bias)),
        ("has_mask", logical(has_mask)),
    ]);
    invoke(ast, node, "deform_conv", &named)
}

fn load(builder: &mut ModelBuilder, invocation: &ResolvedInvocation) -> TractResult<Value> {
    let mut arguments = Arguments { builder, invocation };
    let op = DeformConv::of(Deformation {
        window: load_window(&mut arguments)?,
        groups: arguments.length("groups")?,
        offset_groups: arguments.length("offset_groups")?,
        has_bias: arguments.get("has_bias")?,
        has_mask: arguments.get("has_mask")?,
    });
    arguments.wire(op)
}
