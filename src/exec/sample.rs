//! Chooses how to sample, and cuts the output into parts.

use super::cost::{Cost, pays_to_transpose};
use super::pack::{copies, group_size, pack};
use crate::cpu::sample::{OutputSlice, Pixels, Sampler, TapTable};
use crate::cpu::scratch::{Scratch, TILE};
use crate::host::buffers::Buffers;
use crate::host::threads::ThreadBudget;
use crate::simd::pack4::PACK;
use crate::simd::{SimdLevel, Storable, lane_count};
use crate::spec::element::{Element, Elements};
use crate::spec::formula::BoundGridExpr;
use crate::spec::limits;
use crate::spec::sampling::{Image, Layout, OutputFormat, SampleCall, SampleInputs};
use std::sync::OnceLock;
use tract_core::internal::*;
use tract_ndarray::ArrayViewMut3;

/// Where the first run leaves the taps of a constant grid.
#[derive(Debug, Default)]
pub struct TapCache(OnceLock<Option<TapTable>>);

/// A tap_cache changes no result.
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

pub fn sample(
    buffers: &Buffers,
    tap_cache: Option<&TapCache>,
    call: &SampleCall,
) -> TractResult<Tensor> {
    let SampleCall { lookup, output_format, datum_type, shape } = call;
    let image = &lookup.image;
    let planar = OutputFormat { layout: Layout::Planar, ..*output_format };
    let lanes = lane_count::<f32>(SimdLevel::current()?.level);
    if image.channels > 1
        && !shape.contains(&0)
        && pays_to_transpose(lookup, output_format.layout, lanes)
    {
        let last = shape.len() - 1;
        let planes = image.data.tensor.clone().move_axis(last, 1)?;
        let lookup = on_planes(lookup, &planes)?;
        if output_format.layout == Layout::Planar {
            return fill(buffers, tap_cache, &lookup, planar, buffers.output(*datum_type, shape)?);
        }
        // Not from the pool: tract only transposes quickly what it has allocated itself.
        limits::byte_size(shape, datum_type.size_of())?;
        let (batch, channels, points) = output_format.layout.split(shape);
        let output = Tensor::zero_dt(*datum_type, &Layout::Planar.join(batch, channels, points))?;
        return fill(buffers, tap_cache, &lookup, planar, output)?.move_axis(1, last);
    }
    let output = buffers.output(*datum_type, shape)?;
    if image.channels == 1 && image.layout == Layout::ChannelLast {
        return fill(buffers, tap_cache, &on_planes(lookup, image.data.tensor)?, planar, output);
    }
    fill(buffers, tap_cache, lookup, *output_format, output)
}

/// The same lookup, in a planar copy of its image.
fn on_planes<'a>(lookup: &'a SampleInputs, planes: &'a Tensor) -> TractResult<SampleInputs<'a>> {
    let shape = Layout::Planar.join(&lookup.batch(), &lookup.image.channels, &lookup.image.sizes);
    let image = Image::dense(Elements::of(planes, "the image")?, &shape, Layout::Planar);
    let operands = lookup.grid.operands.iter().cloned().collect();
    let grid = BoundGridExpr { formulas: lookup.grid.formulas, operands };
    let SampleInputs { sampling, points, width, .. } = *lookup;
    Ok(SampleInputs { sampling, image, grid, points, width })
}

/// Fills `output`, whose shape and type the caller has matched to `lookup` and `output_format`.
fn fill(
    buffers: &Buffers,
    tap_cache: Option<&TapCache>,
    lookup: &SampleInputs,
    output_format: OutputFormat,
    mut output: Tensor,
) -> TractResult<Tensor> {
    if output.len() == 0 {
        return Ok(output);
    }
    let level = SimdLevel::current()?.level;
    let element = lookup.image.data.element;
    let narrow = match output_format.is_verbatim(lookup) {
        true => element.size() <= 4,
        false => element.fits_f32() && element != Element::Bool,
    };
    if narrow && lookup.addressable_in_32_bits() {
        SampleTasks {
            buffers,
            lookup,
            sampler: Sampler::<f32>::new(level, lookup, output_format)?,
        }
        .fill(tap_cache, &mut output)?;
    } else {
        SampleTasks {
            buffers,
            lookup,
            sampler: Sampler::<f64>::new(level, lookup, output_format)?,
        }
        .fill(tap_cache, &mut output)?;
    }
    Ok(output)
}

struct SampleTasks<'a, 'b, R: Storable> {
    lookup: &'a SampleInputs<'b>,
    buffers: &'a Buffers,
    sampler: Sampler<'a, R>,
}

impl<'a, R: Storable> SampleTasks<'a, '_, R> {
    fn fill(mut self, tap_cache: Option<&'a TapCache>, output: &mut Tensor) -> TractResult<()> {
        let sampler = &self.sampler;
        let lookup = self.lookup;
        let rows =
            if sampler.output_format.layout == Layout::Planar { lookup.image.channels } else { 1 };
        let shape = (lookup.batch(), rows, lookup.points * sampler.point_size());
        let whole = OutputSlice {
            origin: [0; 3],
            output: ArrayViewMut3::from_shape(shape, output.as_bytes_mut())?,
        };
        let cost = Cost::of(
            lookup,
            sampler.output_format.element.size(),
            sampler.has_window(),
            R::ELEMENT == Element::F32,
        );
        let budget = ThreadBudget::for_work(cost.cycles);
        let group =
            group_size(lookup, budget, cost.quads, lookup.points > 2 * lookup.image.pixels());
        let copies = copies(
            budget,
            lookup.batch() * lookup.image.channels.div_ceil(group * PACK),
            cost.quads,
        );
        let packs = copies.is_some() || (cost.quads > 0 && cost.pays_shared);
        if let Some(tap_cache) = tap_cache {
            self.use_tap_cache(tap_cache, if packs { Pixels::Packed(&[]) } else { Pixels::Image })?;
        }
        match copies {
            Some(copies) => {
                self.pack_and_sample([budget, ThreadBudget::SOLO], whole, group, copies)
            }
            None if packs => self.pack_and_sample([ThreadBudget::SOLO, budget], whole, group, 1),
            None => self.sample(budget, whole, Pixels::Image),
        }
    }

    fn use_tap_cache(
        &mut self,
        TapCache(tap_cache): &'a TapCache,
        pixels: Pixels,
    ) -> TractResult<()> {
        if tap_cache.get().is_none() {
            let mut scratch = self.buffers.scratch(self.sampler.scratch_size())?;
            let table = self.sampler.tabulate(pixels, Scratch(&mut scratch))?;
            tap_cache.get_or_init(|| table);
        }
        self.sampler.table = tap_cache
            .get()
            .and_then(Option::as_ref)
            .filter(|table| table.serves(&self.sampler, pixels));
        Ok(())
    }

    /// Shares out whole items if there are enough of them, and else their points.
    fn sample(&self, budget: ThreadBudget, whole: OutputSlice, pixels: Pixels) -> TractResult<()> {
        let items = whole.output.dim().0;
        let points = self.lookup.points;
        let point_size = self.sampler.point_size();
        let points_each = points
            .div_ceil(budget.tasks().div_ceil(items))
            .next_multiple_of(self.sampler.granule(pixels));
        let tasks = whole
            .cut(0, (items / budget.tasks()).max(1), 1)
            .flat_map(|part| part.cut(2, points_each, point_size));
        budget.run(tasks, |tasks| {
            let mut scratch = self.buffers.scratch(self.sampler.scratch_size())?;
            tasks.for_each(|part| self.sampler.run(part, pixels, Scratch(&mut scratch)));
            Ok(())
        })
    }

    /// One of the teams works across groups of `group` quads, and the other within each.
    fn pack_and_sample(
        &self,
        [across, within]: [ThreadBudget; 2],
        whole: OutputSlice,
        group: usize,
        copies: usize,
    ) -> TractResult<()> {
        let image = &self.lookup.image;
        let point_size = self.sampler.point_size();
        let points_each = self.lookup.points.div_ceil(copies).next_multiple_of(TILE);
        let groups = whole
            .cut(0, 1, 1)
            .flat_map(|item| item.cut(1, group * PACK, 1))
            .flat_map(|group| group.cut(2, points_each, point_size));
        across.run(groups, |groups| {
            let mut packed = self.buffers.scratch(group * image.pack_bytes())?;
            let mut scratch = self.buffers.scratch(self.sampler.scratch_size())?;
            for part in groups {
                let [item, first, _] = part.origin;
                let channels = first..first + part.output.dim().1;
                pack(within, &self.sampler, item, channels, &mut packed)?;
                if within.threads == 1 {
                    self.sampler.run(part, Pixels::Packed(&packed), Scratch(&mut scratch));
                } else {
                    self.sample(within, part, Pixels::Packed(&packed))?;
                }
            }
            Ok(())
        })
    }
}
