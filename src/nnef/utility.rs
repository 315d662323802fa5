//! The small ops that our loader and rewrites put in a graph, and that tract cannot save.

use super::arguments::{Arguments, declare, dims, invoke, list};
use crate::ops::assert_shape::AssertShape;
use crate::ops::rewrite_hook::RewriteHook;
use std::any::TypeId;
use tract_core::ops::element_wise::ElementWiseOp;
use tract_core::ops::quant::{LookupTable, OffsetI8asU8, OffsetU8asI8, lookup_table};
use tract_nnef::internal::*;
use tract_nnef::ser::{logical, numeric};

pub fn register(registry: &mut Registry) {
    registry.register_dumper(|ast, node, _: &RewriteHook| {
        Ok(Some(ast.mapping[&node.inputs[0]].clone()))
    });

    declare(registry, "relabel", "shape: string[], reshapes: logical", 1, |builder, invocation| {
        let mut arguments = Arguments { builder, invocation };
        let op =
            AssertShape { shape: arguments.dims("shape")?, reshapes: arguments.get("reshapes")? };
        arguments.wire(op)
    });
    registry.register_dumper(|ast, node, op: &AssertShape| {
        invoke(
            ast,
            node,
            "relabel",
            &[("shape", dims(&op.shape)), ("reshapes", logical(op.reshapes))],
        )
    });

    registry.register_binary("tract_spatial_rem", &tract_core::ops::math::Rem);
    registry.register_unit_element_wise("tract_spatial_u8_as_i8", &OffsetU8asI8);
    registry.register_unit_element_wise("tract_spatial_i8_as_u8", &OffsetI8asU8);
    declare(registry, "lookup", "table: integer[]", 1, load_table);
    let dump_table = |ast: &mut IntoAst, node: &TypedNode| {
        rule_if_some!(
            op = node.op_as::<ElementWiseOp>().and_then(|op| op.0.downcast_ref::<LookupTable>())
        );
        invoke(ast, node, "lookup", &[("table", list(op.table.table(), numeric))])
    };
    registry.register_element_wise(
        "tract_spatial_lookup",
        TypeId::of::<LookupTable>(),
        Box::new(dump_table),
        vec![],
        load_table,
    );
}

fn load_table(builder: &mut ModelBuilder, invocation: &ResolvedInvocation) -> TractResult<Value> {
    let mut arguments = Arguments { builder, invocation };
    let table: Option<Vec<u8>> =
        arguments.lengths("table")?.into_iter().map(|entry| entry.try_into().ok()).collect();
    let table = table.filter(|table| table.len() == 256).context("table is not 256 bytes")?;
    arguments.wire(lookup_table(tract_linalg::routines::lut_u8(&table)?))
}
