//! The Vulkan device under test.

use super::backend::{report_skipped, run};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;
use tract_core::internal::*;
use tract_core::transform::ModelTransform;
use tract_spatial::{Limits, Packing, Vulkan, VulkanOptions};

/// Small enough that the tests' tensors are split.
pub const LOW: Limits = Limits {
    binding_bytes: 24 << 10,
    bindings: 4,
    groups: 2,
    memory_bytes: 128 << 10,
    maps_device_memory: false,
    work: 1 << 14,
    timeout: Duration::MAX,
};

/// `None` on a machine with no device, unless `REQUIRE_VULKAN` is set.
pub fn open(options: VulkanOptions) -> Option<Vulkan> {
    static NOTICE: std::sync::Once = std::sync::Once::new();
    let skip = |error: &TractError| {
        assert!(std::env::var_os("REQUIRE_VULKAN").is_none(), "{error:#}");
        NOTICE.call_once(|| report_skipped(&format!("the Vulkan tests are skipped: {error:#}")));
    };
    Vulkan::new(options).inspect_err(skip).ok()
}

/// For tests that count nothing.
pub fn shared() -> Option<&'static Vulkan> {
    static SHARED: LazyLock<Option<Vulkan>> = LazyLock::new(|| open(VulkanOptions::default()));
    SHARED.as_ref()
}

/// One test at a time uses a setup, so that its counts are that test's.
static SETUPS: LazyLock<Vec<(&str, Mutex<Vulkan>)>> = LazyLock::new(|| {
    let staged = Limits { maps_device_memory: false, ..Limits::default() };
    let setups = [
        ("planar", Packing::Never, Limits::default()),
        ("packed and staged", Packing::Always, staged),
        ("split", Packing::Auto, LOW),
    ];
    let open = |(name, packing, limits)| {
        Some((
            name,
            Mutex::new(open(VulkanOptions { packing, limits, ..VulkanOptions::default() })?),
        ))
    };
    setups.into_iter().filter_map(open).collect()
});

/// Whether docs/vulkan.md promises this node of ours to the device.
fn is_promised(model: &TypedModel, node: &TypedNode, is_split: bool) -> bool {
    use DatumType::{F16, F32, I8, I64, U8};
    let (inputs, outputs) = model.node_facts(node.id).unwrap();
    let fits = |fact: &&TypedFact| {
        let Some(shape) = fact.shape.as_concrete().filter(|shape| !shape.contains(&0)) else {
            return false;
        };
        let unit = match &*node.op.name() {
            "GridSampleGrad" => &shape[1..],
            "RoiAlign" | "Resize" | "DeformConv" => shape,
            _ => shape.get(2..).unwrap_or_default(),
        };
        shape.len() <= 5
            && (!is_split
                || unit.iter().product::<usize>() * fact.datum_type.size_of()
                    < LOW.binding_bytes - 512)
    };
    let is_plain =
        !is_split || node.op.info().unwrap().iter().all(|line| !line.starts_with("fused"));
    let types_suit = outputs[0].datum_type != I64
        && inputs
            .iter()
            .chain(&outputs)
            .all(|fact| [F32, F16, U8, I8, I64].contains(&fact.datum_type));
    let has_bindings = !is_split || node.op.name() != "DeformConv" || inputs.len() < LOW.bindings;
    is_plain && has_bindings && types_suit && inputs.iter().chain(&outputs).all(fits)
}

/// Also makes sure that the work was really done on the device.
pub fn on_each_setup(
    model: &TypedModel,
    inputs: &[Tensor],
    check: impl Fn(&[Tensor]) -> TractResult<()>,
) -> TractResult<()> {
    let mut model = model.clone();
    model.declutter()?;
    for (name, vulkan) in &*SETUPS {
        let vulkan = vulkan.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let before = vulkan.statistics().nodes;
        let outputs = vulkan.transform_into(model.clone()).and_then(|model| run(model, inputs));
        outputs
            .and_then(|outputs| check(&outputs))
            .with_context(|| format!("on Vulkan, {name}"))?;
        let promised = model
            .nodes()
            .iter()
            .filter(|node| {
                tract_spatial::is_spatial(node) && is_promised(&model, node, *name == "split")
            })
            .count();
        ensure!(
            vulkan.statistics().nodes - before >= promised as u64,
            "on Vulkan, {name}: a node ran on the CPU"
        );
    }
    Ok(())
}
