//! Shares out the planes of an unpooling.

use crate::cpu::unpool::Unpooler;
use crate::host::threads::ThreadBudget;
use crate::simd::SimdLevel;
use crate::spec::element::{Elements, typed};
use crate::spec::unpooling::Unpooling;
use std::sync::atomic::{AtomicBool, Ordering};
use tract_core::internal::*;

pub fn unpool(
    unpooling: Unpooling,
    values: &Tensor,
    indices: &Tensor,
    output: &mut Tensor,
) -> TractResult<()> {
    let values = Elements::of(values, "the input")?;
    let indices = typed(Elements::of(indices, "the indices")?.bytes);
    let unpooler = Unpooler { level: SimdLevel::current()?.level, unpooling, values, indices };
    let budget = ThreadBudget::for_work(output.len() as u64 * 2 / 3);
    let output = output.as_bytes_mut();
    if budget.threads > 1 {
        // Indices nearly always stay in their own plane. If one strays, only a single pass in
        // order can tell which write is the last.
        let planes_each = unpooling.planes.div_ceil(budget.tasks());
        let strayed = AtomicBool::new(false);
        let pieces =
            output.chunks_mut(planes_each * unpooling.output_plane * values.element.size());
        budget.run((0..unpooling.planes).step_by(planes_each).zip(pieces), |tasks| {
            for (first, piece) in tasks {
                let finished =
                    unpooler.run(first..unpooling.planes.min(first + planes_each), piece);
                strayed.fetch_or(!finished.unwrap_or(false), Ordering::Relaxed);
            }
            Ok(())
        })?;
        if !strayed.into_inner() {
            return Ok(());
        }
    }
    unpooler.run(0..unpooling.planes, output).map(drop)
}
