//! Carries out a [`Strategy`]: allocates the output, and cuts it into tasks.

use super::pack_plan::PackPlan;
use super::strategy::Strategy;
use super::tap_cache::TapCache;
use crate::cpu::sample::{
    Origin, OutputSlice, Prepared, SamplePrecision, Sampler, TapTable, pack_bytes,
};
use crate::cpu::scratch::{Scratch, TILE};
use crate::host::buffers::Buffers;
use crate::host::threads::ThreadBudget;
use crate::simd::SimdLevel;
use crate::spec::element::Element;
use crate::spec::sampling::{OutputFormat, SampleCall};
use tract_core::internal::*;
use tract_ndarray::ArrayViewMut3;

pub fn sample(
    buffers: &Buffers,
    tap_cache: Option<&TapCache>,
    call: &SampleCall,
) -> TractResult<Tensor> {
    let mut output = buffers.output(call.datum_type, &call.shape)?;
    if output.len() > 0 {
        let strategy = Strategy::choose(SimdLevel::current()?.level, call);
        match strategy.precision {
            Element::F32 => fill::<f32>(buffers, tap_cache, call, &strategy, &mut output)?,
            _ => fill::<f64>(buffers, tap_cache, call, &strategy, &mut output)?,
        }
    }
    Ok(output)
}

fn fill<R: SamplePrecision>(
    buffers: &Buffers,
    tap_cache: Option<&TapCache>,
    call: &SampleCall,
    strategy: &Strategy,
    output: &mut Tensor,
) -> TractResult<()> {
    let inputs = &call.inputs;
    let format = OutputFormat { layout: strategy.output_layout, ..call.output_format };
    let sampler = Sampler::<R>::new(strategy.method, inputs, format)?;
    let table = tap_cache.map(|cache| cache.table(buffers, &sampler)).transpose()?.flatten();
    let rows = inputs.image.channels / format.layout.values_per_point(inputs.image.channels);
    let shape = (inputs.batch(), rows, inputs.points * sampler.point_size());
    let whole = OutputSlice::whole(ArrayViewMut3::from_shape(shape, output.as_bytes_mut())?);
    let tasks = SampleTasks { buffers, budget: strategy.budget, sampler: &sampler, table };
    match strategy.packing {
        Some(plan) => tasks.pack_and_sample(whole, plan),
        None => tasks.sample(whole),
    }
}

struct SampleTasks<'a, R: SamplePrecision> {
    buffers: &'a Buffers,
    budget: ThreadBudget,
    sampler: &'a Sampler<'a, R>,
    /// The taps of a constant grid.
    table: Option<(TapTable, &'a [u8])>,
}

impl<R: SamplePrecision> SampleTasks<'_, R> {
    /// Shares out whole items if there are enough of them, and else their points.
    fn sample(&self, whole: OutputSlice) -> TractResult<()> {
        let Self { buffers, budget, sampler, table } = *self;
        let items = whole.output.dim().0;
        let point_size = sampler.point_size();
        let points_each = sampler
            .points
            .div_ceil(budget.tasks().div_ceil(items))
            .next_multiple_of(sampler.granule());
        let tasks = whole
            .split_items((items / budget.tasks()).max(1))
            .flat_map(|slice| slice.split_points(points_each, point_size));
        budget.run(tasks, |tasks| {
            let mut scratch = buffers.scratch(sampler.scratch_size())?;
            tasks.for_each(|slice| {
                sampler.run(slice, Prepared { packs: &[], table }, Scratch(&mut scratch))
            });
            Ok(())
        })
    }

    fn pack_and_sample(&self, whole: OutputSlice, plan: PackPlan) -> TractResult<()> {
        let Self { buffers, budget, sampler, table: constant } = *self;
        let point_size = sampler.point_size();
        let points_each = sampler.points.div_ceil(plan.point_shares).next_multiple_of(TILE);
        let table_size = TapTable { points: points_each, ..sampler.table_of(&whole) }.size::<R>();
        let tasks = whole
            .split_items(1)
            .flat_map(|item| item.split_channels(plan.packs_per_task * plan.pack_channels))
            .flat_map(|slice| slice.split_points(points_each, point_size));
        budget.run(tasks, |tasks| {
            let mut scratch = buffers.scratch(sampler.scratch_size())?;
            let mut packs =
                buffers.scratch(plan.group * pack_bytes(sampler.image, plan.pack_channels))?;
            let keeps_taps = plan.keeps_taps && constant.is_none();
            let mut kept = keeps_taps.then(|| buffers.scratch(table_size)).transpose()?;
            for slice in tasks {
                let own = sampler.table_of(&slice);
                let is_kept = kept
                    .as_mut()
                    .is_some_and(|bytes| sampler.fill_table(own, bytes, Scratch(&mut scratch)));
                let table =
                    kept.as_deref().filter(|_| is_kept).map(|bytes| (own, bytes)).or(constant);
                for group in slice.split_channels(plan.group * plan.pack_channels) {
                    let Origin { item, channel, .. } = group.origin;
                    sampler.pack(item, channel..channel + group.output.dim().1, &mut packs);
                    sampler.run(group, Prepared { packs: &packs, table }, Scratch(&mut scratch));
                }
            }
            Ok(())
        })
    }
}
