//! Additions to how tract loads its own operators.

use super::REGISTRY;
use crate::ops::rewrite_hook::RewriteHook;
use tract_nnef::internal::*;

const SCAN: &str = "tract_core_scan";
const MAX_POOL: &str = "max_pool_with_index";

pub fn register(nnef: &mut Nnef) {
    intercept(nnef, SCAN, load_scan);
    intercept(nnef, MAX_POOL, load_max_pool);
}

/// A loader is a plain function, so the one that it replaces is kept under this name.
fn kept(name: &str) -> Identifier {
    Identifier(format!("{REGISTRY} replaces {name}"))
}

pub fn intercept(nnef: &mut Nnef, name: &str, load: ToTract) {
    for registry in &mut nnef.registries {
        if let Some(primitive) = registry.primitives.get_mut(&Identifier::from(name)) {
            let original = primitive.clone();
            primitive.to_tract = load;
            registry.primitives.entry(kept(name)).or_insert(original);
        }
    }
}

pub fn load_original(
    name: &str,
    builder: &mut ModelBuilder,
    invocation: &ResolvedInvocation,
) -> TractResult<Value> {
    let mut registries = builder.framework.registries.iter();
    let original = registries.find_map(|registry| registry.primitives.get(&kept(name)));
    (original.context("tract's own loader is gone")?.to_tract)(builder, invocation)
}

/// A file does not name a registry that only the body of a Scan uses.
fn load_scan(builder: &mut ModelBuilder, invocation: &ResolvedInvocation) -> TractResult<Value> {
    if !builder.registries.contains(&REGISTRY.into()) {
        builder.registries.push(REGISTRY.into());
    }
    load_original(SCAN, builder, invocation)
}

fn load_max_pool(
    builder: &mut ModelBuilder,
    invocation: &ResolvedInvocation,
) -> TractResult<Value> {
    let mut outputs = load_original(MAX_POOL, builder, invocation)?;
    if let Value::Tuple(outputs) = &mut outputs
        && let Some(Value::Wire(maxima)) = outputs.first_mut()
    {
        let name = format!("{}.anchor", builder.model.node(maxima.node).name);
        *maxima = builder.model.wire_node(name, RewriteHook, &[*maxima])?[0];
    }
    Ok(outputs)
}
