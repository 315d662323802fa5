//! Chooses how to sample, and cuts the output into parts.

use crate::cpu::sample::pack::{Planes, pack};
use crate::cpu::sample::{Part, Pixels, Sampler};
use crate::cpu::scratch::Scratch;
use crate::host::buffers::Buffers;
use crate::host::threads::Team;
use crate::simd::{MAX_LANES, SimdLevel, Storable};
use crate::spec::element::Element;
use crate::spec::sampling::{Delivery, Layout, Lookup};
use fearless_simd::Level;
use tract_core::internal::*;
use tract_ndarray::ArrayViewMut3;

/// Packed channels that share one computation of the taps stay in the L2 cache.
const PACKED_GROUP_BYTES: usize = 512 << 10;

/// A larger block would be packed into main memory, and read back from there.
const MAX_PACKED_BLOCK_BYTES: usize = 32 << 20;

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
        Run { buffers, level, lookup, sampler: Sampler::<f32>::new(level, lookup, delivery)? }
            .fill(output)
    } else {
        Run { buffers, level, lookup, sampler: Sampler::<f64>::new(level, lookup, delivery)? }
            .fill(output)
    }
}

struct Run<'a, 'b, R: Storable> {
    lookup: &'a Lookup<'b>,
    buffers: &'a Buffers,
    level: Level,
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
        let (gathered, packed) = self.cycles_per_item();
        let team = Team::for_work(gathered.min(packed).saturating_mul(lookup.batch() as u64));
        if packed < gathered {
            self.pack_and_sample(team, whole)
        } else {
            self.sample(team, whole, Pixels::Image)
        }
    }

    /// The cost of gathering from planes, and that of packing them first.
    ///
    /// Gathering pays for every tap of every channel. Packing pays to transpose each block of
    /// channels in and out, and then one load serves a tap for the whole block.
    fn cycles_per_item(&self) -> (u64, u64) {
        let (lookup, lanes) = (self.lookup, self.sampler.lanes as u64);
        let image = &lookup.image;
        let (points, pixels, channels) =
            (lookup.points as u64, image.pixels() as u64, image.channels as u64);
        let (taps, blocks) = (lookup.taps() as u64, channels.div_ceil(lanes));
        let coordinates = points * image.sizes.len() as u64;
        let vectors = blocks * points * (taps + 4) * 3 / 4;
        if image.layout == Layout::ChannelLast {
            return (coordinates + vectors, u64::MAX);
        }
        let can_pack = size_of::<R>() == 4
            && image.pixels() >= MAX_LANES
            && self.block_bytes() <= MAX_PACKED_BLOCK_BYTES;
        let lanes_per_tap = if self.sampler.has_window() { 5 } else { 3 };
        let gathered = coordinates + channels * points * (taps + 1) / lanes_per_tap;
        (gathered, if can_pack { coordinates + vectors + blocks * pixels * 3 } else { u64::MAX })
    }

    fn block_bytes(&self) -> usize {
        let image = &self.lookup.image;
        image.pixels().saturating_mul(self.sampler.lanes * image.data.element.size())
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

    fn pack_and_sample(&self, team: Team, whole: Part) -> TractResult<()> {
        let (lookup, lanes) = (self.lookup, self.sampler.lanes);
        let image = &lookup.image;
        let blocks = lookup.batch() * image.channels.div_ceil(lanes);
        let group =
            (PACKED_GROUP_BYTES / self.block_bytes()).min(blocks / team.threads).max(1) * lanes;
        let packed_size =
            (image.pixels() * group.min(image.channels) + MAX_LANES) * image.data.element.size();
        let groups = whole.cut(0, 1, 1).flat_map(|item| item.cut(1, group, 1));
        // Threads take groups of their own when that keeps them all busy, and else share each one.
        let separate = blocks >= 4 * team.threads || blocks.is_multiple_of(team.threads);
        let (across, within) = if separate { (team, Team::SOLO) } else { (Team::SOLO, team) };
        across.run(groups, |groups| {
            let mut packed = self.buffers.scratch(packed_size)?;
            for part in groups {
                self.pack(within, &part, &mut packed)?;
                self.sample(within, part, Pixels::Packed(&packed))?;
            }
            Ok(())
        })
    }

    fn pack(&self, team: Team, part: &Part, packed: &mut [u8]) -> TractResult<()> {
        let (image, lanes) = (&self.lookup.image, self.sampler.lanes);
        let ([item, first_channel, _], element_size) = (part.origin, image.data.element.size());
        let pixels_each = image.pixels().div_ceil(team.threads).next_multiple_of(MAX_LANES);
        let pixels_each = if (1..MAX_LANES).contains(&(image.pixels() % pixels_each)) {
            image.pixels()
        } else {
            pixels_each
        };
        let packed = &mut packed[..part.output.dim().1 * image.pixels() * element_size];
        let tasks =
            packed.chunks_mut(self.block_bytes()).enumerate().flat_map(|(block, packed)| {
                let bytes = image.data.from(image.start(item, first_channel + block * lanes));
                let planes = Planes {
                    bytes,
                    element_size,
                    stride: image.stride,
                    count: packed.len() / (image.pixels() * element_size),
                };
                let starts = (0..image.pixels()).step_by(pixels_each);
                starts
                    .zip(packed.chunks_mut(pixels_each * planes.count * element_size))
                    .map(move |(start, packed)| (planes, start, packed))
            });
        team.run(tasks, |tasks| {
            for (planes, start, packed) in tasks {
                pack(self.level, planes, start..image.pixels().min(start + pixels_each), packed);
            }
            Ok(())
        })
    }
}
