//! Chooses how to sample, and cuts the output into parts.

use super::cost::Cost;
use super::pack::{group_size, pack, teams};
use crate::cpu::sample::{Part, Pixels, Sampler};
use crate::cpu::scratch::Scratch;
use crate::host::buffers::Buffers;
use crate::host::threads::Team;
use crate::simd::quad::QUAD;
use crate::simd::{SimdLevel, Storable};
use crate::spec::element::Element;
use crate::spec::sampling::{Delivery, Layout, Lookup};
use tract_core::internal::*;
use tract_ndarray::ArrayViewMut3;

/// Fills `output`, whose shape and type the caller has matched to `lookup` and `delivery`.
pub fn sample(
    buffers: &Buffers,
    lookup: &Lookup,
    delivery: Delivery,
    output: &mut Tensor,
) -> TractResult<()> {
    if output.len() == 0 {
        return Ok(());
    }
    let (level, element) = (SimdLevel::current()?.level, lookup.image.data.element);
    let narrow = match delivery.is_verbatim(lookup) {
        true => element.size() <= 4,
        false => element.fits_f32() && element != Element::Bool,
    };
    if narrow && lookup.addressable_in_32_bits() {
        Run { buffers, lookup, sampler: Sampler::<f32>::new(level, lookup, delivery)? }.fill(output)
    } else {
        Run { buffers, lookup, sampler: Sampler::<f64>::new(level, lookup, delivery)? }.fill(output)
    }
}

struct Run<'a, 'b, R: Storable> {
    lookup: &'a Lookup<'b>,
    buffers: &'a Buffers,
    sampler: Sampler<'a, R>,
}

impl<R: Storable> Run<'_, '_, R> {
    fn fill(&self, output: &mut Tensor) -> TractResult<()> {
        let (sampler, lookup) = (&self.sampler, self.lookup);
        let rows =
            if sampler.delivery.layout == Layout::Planar { lookup.image.channels } else { 1 };
        let shape = (lookup.batch(), rows, lookup.points * sampler.point_size());
        let whole = Part {
            origin: [0; 3],
            output: ArrayViewMut3::from_shape(shape, output.as_bytes_mut())?,
        };
        let cost = Cost::of(lookup, sampler.has_window(), R::ELEMENT == Element::F32);
        let team = Team::for_work(cost.cycles);
        match cost.quads {
            0 => self.sample(team, whole, Pixels::Image),
            room => self.pack_and_sample(team, whole, room),
        }
    }

    /// Shares out whole items if there are enough of them, and else their points.
    fn sample(&self, team: Team, whole: Part, pixels: Pixels) -> TractResult<()> {
        let (items, points) = (whole.output.dim().0, self.lookup.points);
        let point_size = self.sampler.point_size();
        let points_each =
            points.div_ceil(team.tasks().div_ceil(items)).next_multiple_of(self.sampler.granule());
        let tasks = whole
            .cut(0, (items / team.tasks()).max(1), 1)
            .flat_map(|part| part.cut(2, points_each, point_size));
        team.run(tasks, |tasks| {
            let mut scratch = self.buffers.scratch(self.sampler.scratch_size())?;
            tasks.for_each(|part| self.sampler.run(part, pixels, Scratch(&mut scratch)));
            Ok(())
        })
    }

    fn pack_and_sample(&self, team: Team, whole: Part, room: usize) -> TractResult<()> {
        let (image, group) = (&self.lookup.image, group_size(self.lookup, team, room));
        let groups = whole.cut(0, 1, 1).flat_map(|item| item.cut(1, group * QUAD, 1));
        let count = self.lookup.batch() * image.channels.div_ceil(group * QUAD);
        let (across, within) = teams(team, count, room);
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
