//! Chooses how to sample, and cuts the output into parts.

use super::cost::{Cost, pays_to_transpose};
use super::pack::{copies, group_size, pack};
use crate::cpu::sample::{Part, Pixels, Sampler, Table};
use crate::cpu::scratch::{Scratch, TILE};
use crate::host::buffers::Buffers;
use crate::host::threads::Team;
use crate::simd::quad::QUAD;
use crate::simd::{SimdLevel, Storable, lane_count};
use crate::spec::element::{Element, Elements};
use crate::spec::formula::Field;
use crate::spec::limits;
use crate::spec::sampling::{Delivery, Image, Layout, Lookup, SampleCall};
use std::sync::OnceLock;
use tract_core::internal::*;
use tract_ndarray::ArrayViewMut3;

/// Where the first run leaves the taps of a constant grid.
#[derive(Debug, Default)]
pub struct Memo(OnceLock<Option<Table>>);

/// A memo changes no result.
impl PartialEq for Memo {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Memo {}

/// A copy of an op may be given another grid.
impl Clone for Memo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

pub fn sample(buffers: &Buffers, memo: Option<&Memo>, call: &SampleCall) -> TractResult<Tensor> {
    let SampleCall { lookup, delivery, datum_type, shape } = call;
    let image = &lookup.image;
    let planar = Delivery { layout: Layout::Planar, ..*delivery };
    let lanes = lane_count::<f32>(SimdLevel::current()?.level);
    if image.channels > 1
        && !shape.contains(&0)
        && pays_to_transpose(lookup, delivery.layout, lanes)
    {
        let last = shape.len() - 1;
        let planes = image.data.tensor.clone().move_axis(last, 1)?;
        let lookup = on_planes(lookup, &planes)?;
        if delivery.layout == Layout::Planar {
            return fill(buffers, memo, &lookup, planar, buffers.output(*datum_type, shape)?);
        }
        // Not from the pool: tract only transposes quickly what it has allocated itself.
        limits::byte_size(shape, datum_type.size_of())?;
        let (batch, channels, points) = delivery.layout.split(shape);
        let output = Tensor::zero_dt(*datum_type, &Layout::Planar.join(batch, channels, points))?;
        return fill(buffers, memo, &lookup, planar, output)?.move_axis(1, last);
    }
    let output = buffers.output(*datum_type, shape)?;
    if image.channels == 1 && image.layout == Layout::ChannelLast {
        return fill(buffers, memo, &on_planes(lookup, image.data.tensor)?, planar, output);
    }
    fill(buffers, memo, lookup, *delivery, output)
}

/// The same lookup, in a planar copy of its image.
fn on_planes<'a>(lookup: &'a Lookup, planes: &'a Tensor) -> TractResult<Lookup<'a>> {
    let shape = Layout::Planar.join(&lookup.batch(), &lookup.image.channels, &lookup.image.sizes);
    let image = Image::dense(Elements::of(planes, "the image")?, &shape, Layout::Planar);
    let operands = lookup.grid.operands.iter().cloned().collect();
    let grid = Field { formulas: lookup.grid.formulas, operands };
    let Lookup { sampling, points, width, .. } = *lookup;
    Ok(Lookup { sampling, image, grid, points, width })
}

/// Fills `output`, whose shape and type the caller has matched to `lookup` and `delivery`.
fn fill(
    buffers: &Buffers,
    memo: Option<&Memo>,
    lookup: &Lookup,
    delivery: Delivery,
    mut output: Tensor,
) -> TractResult<Tensor> {
    if output.len() == 0 {
        return Ok(output);
    }
    let (level, element) = (SimdLevel::current()?.level, lookup.image.data.element);
    let narrow = match delivery.is_verbatim(lookup) {
        true => element.size() <= 4,
        false => element.fits_f32() && element != Element::Bool,
    };
    if narrow && lookup.addressable_in_32_bits() {
        Run { buffers, lookup, sampler: Sampler::<f32>::new(level, lookup, delivery)? }
            .fill(memo, &mut output)?;
    } else {
        Run { buffers, lookup, sampler: Sampler::<f64>::new(level, lookup, delivery)? }
            .fill(memo, &mut output)?;
    }
    Ok(output)
}

struct Run<'a, 'b, R: Storable> {
    lookup: &'a Lookup<'b>,
    buffers: &'a Buffers,
    sampler: Sampler<'a, R>,
}

impl<'a, R: Storable> Run<'a, '_, R> {
    fn fill(mut self, memo: Option<&'a Memo>, output: &mut Tensor) -> TractResult<()> {
        let (sampler, lookup) = (&self.sampler, self.lookup);
        let rows =
            if sampler.delivery.layout == Layout::Planar { lookup.image.channels } else { 1 };
        let shape = (lookup.batch(), rows, lookup.points * sampler.point_size());
        let whole = Part {
            origin: [0; 3],
            output: ArrayViewMut3::from_shape(shape, output.as_bytes_mut())?,
        };
        let cost = Cost::of(
            lookup,
            sampler.delivery.element.size(),
            sampler.has_window(),
            R::ELEMENT == Element::F32,
        );
        let team = Team::for_work(cost.cycles);
        let group = group_size(lookup, team, cost.quads, lookup.points > 2 * lookup.image.pixels());
        let copies =
            copies(team, lookup.batch() * lookup.image.channels.div_ceil(group * QUAD), cost.quads);
        let packs = copies.is_some() || (cost.quads > 0 && cost.pays_shared);
        if let Some(memo) = memo {
            self.recall(memo, if packs { Pixels::Packed(&[]) } else { Pixels::Image })?;
        }
        match copies {
            Some(copies) => self.pack_and_sample([team, Team::SOLO], whole, group, copies),
            None if packs => self.pack_and_sample([Team::SOLO, team], whole, group, 1),
            None => self.sample(team, whole, Pixels::Image),
        }
    }

    fn recall(&mut self, Memo(memo): &'a Memo, pixels: Pixels) -> TractResult<()> {
        if memo.get().is_none() {
            let mut scratch = self.buffers.scratch(self.sampler.scratch_size())?;
            let table = self.sampler.tabulate(pixels, Scratch(&mut scratch))?;
            memo.get_or_init(|| table);
        }
        self.sampler.table =
            memo.get().and_then(Option::as_ref).filter(|table| table.serves(&self.sampler, pixels));
        Ok(())
    }

    /// Shares out whole items if there are enough of them, and else their points.
    fn sample(&self, team: Team, whole: Part, pixels: Pixels) -> TractResult<()> {
        let (items, points) = (whole.output.dim().0, self.lookup.points);
        let point_size = self.sampler.point_size();
        let points_each = points
            .div_ceil(team.tasks().div_ceil(items))
            .next_multiple_of(self.sampler.granule(pixels));
        let tasks = whole
            .cut(0, (items / team.tasks()).max(1), 1)
            .flat_map(|part| part.cut(2, points_each, point_size));
        team.run(tasks, |tasks| {
            let mut scratch = self.buffers.scratch(self.sampler.scratch_size())?;
            tasks.for_each(|part| self.sampler.run(part, pixels, Scratch(&mut scratch)));
            Ok(())
        })
    }

    /// One of the teams works across groups of `group` quads, and the other within each.
    fn pack_and_sample(
        &self,
        [across, within]: [Team; 2],
        whole: Part,
        group: usize,
        copies: usize,
    ) -> TractResult<()> {
        let (image, point_size) = (&self.lookup.image, self.sampler.point_size());
        let points_each = self.lookup.points.div_ceil(copies).next_multiple_of(TILE);
        let groups = whole
            .cut(0, 1, 1)
            .flat_map(|item| item.cut(1, group * QUAD, 1))
            .flat_map(|group| group.cut(2, points_each, point_size));
        across.run(groups, |groups| {
            let mut packed = self.buffers.scratch(group * image.quad_bytes())?;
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
