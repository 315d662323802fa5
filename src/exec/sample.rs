//! Carries out a [`Strategy`]: allocates the output, and cuts it into tasks.

use super::pack::pack;
use super::pack_plan::PackPlan;
use super::strategy::{Kernel, Relayout, Strategy};
use crate::cpu::sample::{KernelKind, Origin, OutputSlice, Pixels, Sampler, TapTable};
use crate::cpu::scratch::{Scratch, TILE};
use crate::host::buffers::Buffers;
use crate::host::threads::ThreadBudget;
use crate::simd::pack4::PACK;
use crate::simd::{SimdLevel, Storable};
use crate::spec::element::{Element, Elements};
use crate::spec::limits;
use crate::spec::sampling::{Layout, OutputFormat, SampleCall, SampleInputs};
use fearless_simd::Level;
use std::sync::OnceLock;
use tract_core::internal::*;
use tract_ndarray::ArrayViewMut3;

/// Where the first run leaves the taps of a constant grid.
#[derive(Debug, Default)]
pub struct TapCache(OnceLock<Option<TapTable>>);

/// Ops are equal whatever they have cached.
impl PartialEq for TapCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for TapCache {}

/// A copy of an op may be given another grid.
impl Clone for TapCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl TapCache {
    /// `None` if there is no table, or if the first call had other sizes than this one.
    fn table<R: Storable>(
        &self,
        buffers: &Buffers,
        sampler: &Sampler<R>,
        kind: KernelKind,
    ) -> TractResult<Option<&TapTable>> {
        if self.0.get().is_none() {
            let mut scratch = buffers.scratch(sampler.scratch_size())?;
            let table = sampler.tabulate(kind, Scratch(&mut scratch))?;
            self.0.get_or_init(|| table);
        }
        Ok(self
            .0
            .get()
            .and_then(Option::as_ref)
            .filter(|table| table.key == sampler.table_key(kind)))
    }
}

pub fn sample(
    buffers: &Buffers,
    tap_cache: Option<&TapCache>,
    call: &SampleCall,
) -> TractResult<Tensor> {
    let SampleCall { inputs, output_format, datum_type, shape } = call;
    if shape.contains(&0) {
        return buffers.output(*datum_type, shape);
    }
    let level = SimdLevel::current()?.level;
    let strategy = Strategy::choose(level, call);
    let fill = |inputs: &SampleInputs, layout: Layout, mut output: Tensor| {
        let format = OutputFormat { layout, ..*output_format };
        let run = Run { buffers, tap_cache, level, strategy: &strategy };
        match strategy.precision {
            Element::F32 => run.fill::<f32>(inputs, format, &mut output),
            _ => run.fill::<f64>(inputs, format, &mut output),
        }
        .map(|()| output)
    };
    let output = || buffers.output(*datum_type, shape);
    match strategy.relayout {
        Relayout::Keep => fill(inputs, output_format.layout, output()?),
        Relayout::Reinterpret => {
            fill(&inputs.on_planes(inputs.image.data), Layout::Planar, output()?)
        }
        Relayout::Transpose => {
            let last = shape.len() - 1;
            let planes = inputs.image.data.tensor.clone().move_axis(last, 1)?;
            let inputs = &inputs.on_planes(Elements::of(&planes, "the image")?);
            if output_format.layout == Layout::Planar {
                return fill(inputs, Layout::Planar, output()?);
            }
            // Not from the pool: tract only transposes quickly what it has allocated itself.
            limits::byte_size(shape, datum_type.size_of())?;
            let (batch, channels, points) = output_format.layout.split(shape);
            let output =
                Tensor::zero_dt(*datum_type, &Layout::Planar.join(batch, channels, points))?;
            fill(inputs, Layout::Planar, output)?.move_axis(1, last)
        }
    }
}

struct Run<'a> {
    buffers: &'a Buffers,
    tap_cache: Option<&'a TapCache>,
    level: Level,
    strategy: &'a Strategy,
}

impl Run<'_> {
    /// Fills `output`, whose shape and type the caller has matched to `inputs` and `format`.
    fn fill<R: Storable>(
        self,
        inputs: &SampleInputs,
        format: OutputFormat,
        output: &mut Tensor,
    ) -> TractResult<()> {
        let Strategy { kernel, budget, .. } = *self.strategy;
        let mut sampler = Sampler::<R>::new(self.level, inputs, format, kernel.traversal())?;
        if let Some(cache) = self.tap_cache {
            let kind = sampler.kind(matches!(kernel, Kernel::Packed(_)));
            sampler.table = cache.table(self.buffers, &sampler, kind)?;
        }
        let rows = if format.layout == Layout::Planar { inputs.image.channels } else { 1 };
        let shape = (inputs.batch(), rows, inputs.points * sampler.point_size());
        let whole = OutputSlice::whole(ArrayViewMut3::from_shape(shape, output.as_bytes_mut())?);
        let tasks = SampleTasks { buffers: self.buffers, inputs, sampler };
        match kernel {
            Kernel::Packed(packing) => tasks.pack_and_sample(budget, whole, packing),
            _ => tasks.sample(budget, whole, Pixels::Image),
        }
    }
}

struct SampleTasks<'a, 'b, R: Storable> {
    inputs: &'a SampleInputs<'b>,
    buffers: &'a Buffers,
    sampler: Sampler<'a, R>,
}

impl<R: Storable> SampleTasks<'_, '_, R> {
    /// Shares out whole items if there are enough of them, and else their points.
    fn sample(&self, budget: ThreadBudget, whole: OutputSlice, pixels: Pixels) -> TractResult<()> {
        let items = whole.output.dim().0;
        let points = self.inputs.points;
        let point_size = self.sampler.point_size();
        let points_each = points
            .div_ceil(budget.tasks().div_ceil(items))
            .next_multiple_of(self.sampler.granule());
        let tasks = whole
            .split_items((items / budget.tasks()).max(1))
            .flat_map(|slice| slice.split_points(points_each, point_size));
        budget.run(tasks, |tasks| {
            let mut scratch = self.buffers.scratch(self.sampler.scratch_size())?;
            tasks.for_each(|slice| self.sampler.run(slice, pixels, Scratch(&mut scratch)));
            Ok(())
        })
    }

    fn pack_and_sample(
        &self,
        budget: ThreadBudget,
        whole: OutputSlice,
        PackPlan { group, sharing }: PackPlan,
    ) -> TractResult<()> {
        let within = sharing.within_group(budget);
        let image = &self.inputs.image;
        let point_size = self.sampler.point_size();
        let points_each = self.inputs.points.div_ceil(sharing.copies()).next_multiple_of(TILE);
        let groups = whole
            .split_items(1)
            .flat_map(|item| item.split_channels(group * PACK))
            .flat_map(|group| group.split_points(points_each, point_size));
        sharing.across_groups(budget).run(groups, |groups| {
            let mut packed = self.buffers.scratch(group * image.pack_bytes())?;
            let mut scratch = self.buffers.scratch(self.sampler.scratch_size())?;
            for slice in groups {
                let Origin { item, channel: first, .. } = slice.origin;
                let channels = first..first + slice.output.dim().1;
                pack(within, &self.sampler, item, channels, &mut packed)?;
                if within.threads == 1 {
                    self.sampler.run(slice, Pixels::Packed(&packed), Scratch(&mut scratch));
                } else {
                    self.sample(within, slice, Pixels::Packed(&packed))?;
                }
            }
            Ok(())
        })
    }
}
