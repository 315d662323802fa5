//! Decides how much of an image is packed at a time, and by which threads.

use super::cost::{CACHED_BYTES, Cost};
use crate::host::threads::ThreadBudget;
use crate::simd::MAX_LANES;
use crate::simd::pack4::PACK;
use crate::spec::element::Element;
use crate::spec::sampling::{Layout, SampleInputs};

/// A larger pack would be written to main memory, and read back from there.
const MAX_PACK_BYTES: usize = 32 << 20;

/// Packs that are made together share one computation of the taps. That is worth leaving the
/// cache for this many.
const MIN_GROUP: usize = 4;

/// How often the same channels may be packed, to give every thread its own copy.
const MAX_COPIES: usize = 4;

/// With this many tasks for each thread, an uneven share no longer matters.
const EVEN_TASKS: usize = 4;

#[derive(Clone, Copy)]
pub struct PackPlan {
    /// Packs that are made and sampled together.
    pub group: usize,
    pub sharing: Sharing,
}

#[derive(Clone, Copy)]
pub enum Sharing {
    /// Each thread reads only what it has packed. `copies` threads pack the same channels, and
    /// each takes a share of the points.
    Private { copies: usize },
    /// All threads pack one group, and then all sample it.
    Shared,
}

impl Sharing {
    /// The threads that take one group each.
    pub fn across_groups(self, budget: ThreadBudget) -> ThreadBudget {
        if matches!(self, Self::Shared) { ThreadBudget::SOLO } else { budget }
    }

    /// The threads that work on the same group.
    pub fn within_group(self, budget: ThreadBudget) -> ThreadBudget {
        if matches!(self, Self::Shared) { budget } else { ThreadBudget::SOLO }
    }

    pub fn copies(self) -> usize {
        match self {
            Self::Private { copies } => copies,
            Self::Shared => 1,
        }
    }
}

/// The scratch memory for packing an image.
#[derive(Clone, Copy)]
pub struct Room {
    /// The most to have at a time, in all threads. Never 0.
    pub packs: usize,
    /// Whether packing still pays if threads read what others have packed.
    pays_shared: bool,
}

impl Room {
    /// `None` if the image cannot be packed, or if that does not pay.
    pub fn of(
        inputs: &SampleInputs,
        precision: Element,
        output: Element,
        cost: &Cost,
    ) -> Option<Self> {
        let image = &inputs.image;
        let pays = precision == Element::F32
            && image.layout == Layout::Planar
            && image.pack_bytes() <= MAX_PACK_BYTES
            && image.pixels() >= MAX_LANES
            && cost.packed < cost.direct;
        // Scratch memory stays below the size of the inputs, counting the grid as f32, and pixels as
        // the wider of the image's and the output's types.
        let image_bytes =
            image.data.len().saturating_mul(output.size().max(image.data.element.size()));
        let coordinates = inputs.batch() * inputs.points * image.sizes.len();
        let grid_bytes = coordinates.saturating_mul(size_of::<f32>());
        let packs = image_bytes.saturating_add(grid_bytes) / image.pack_bytes();
        (pays && packs > 0)
            .then_some(Self { packs, pays_shared: cost.packed + cost.sharing < cost.direct })
    }

    /// `None` if packing does not pay on these threads.
    pub fn for_sampling(self, inputs: &SampleInputs, budget: ThreadBudget) -> Option<PackPlan> {
        // Splitting channels repeats the taps, and splitting points repeats the packing.
        let splits_points = inputs.points > 2 * inputs.image.pixels();
        let group =
            group(inputs, budget, if splits_points { self.packs } else { self.needed(inputs) });
        let groups = inputs.batch() * inputs.image.channels.div_ceil(group * PACK);
        let private = copies(budget, groups, self.packs).map(|copies| Sharing::Private { copies });
        Some(PackPlan { group, sharing: private.or(self.shared())? })
    }

    /// The packs that one thread sums the image's gradient in.
    pub fn for_image_gradient(self, inputs: &SampleInputs, budget: ThreadBudget) -> usize {
        group(inputs, budget, self.needed(inputs))
    }

    /// The grid's gradient sums over channels, so a group is all of an item.
    pub fn for_grid_gradient(
        self,
        inputs: &SampleInputs,
        budget: ThreadBudget,
        upstream_bytes: usize,
    ) -> Option<PackPlan> {
        let group = inputs.image.channels.div_ceil(PACK);
        // The upstream gradient is an input too, and so makes more room.
        let groups_that_fit = (self.packs + upstream_bytes / inputs.image.pack_bytes()) / group;
        let sharing = match copies(budget, inputs.batch(), groups_that_fit) {
            Some(1) => Sharing::Private { copies: 1 },
            _ => self.shared().filter(|_| groups_that_fit > 0)?,
        };
        Some(PackPlan { group, sharing })
    }

    fn shared(self) -> Option<Sharing> {
        self.pays_shared.then_some(Sharing::Shared)
    }

    /// As many packs as fit, if no channel is packed twice.
    fn needed(self, inputs: &SampleInputs) -> usize {
        self.packs.min(inputs.batch() * inputs.image.channels.div_ceil(PACK))
    }
}

/// The size of a group, if all threads together may have `room` packs.
fn group(inputs: &SampleInputs, budget: ThreadBudget, room: usize) -> usize {
    let packs = inputs.image.channels.div_ceil(PACK);
    let wanted = (CACHED_BYTES / inputs.image.pack_bytes()).max(MIN_GROUP);
    let most = wanted.min(room / budget.threads).max(1);
    // As many groups as that needs, but of equal size.
    packs.div_ceil(packs.div_ceil(most))
}

/// The fewest copies of each of `groups` that keep all threads busy. `None` if that takes too many,
/// or if there is no `room` for one in each thread.
fn copies(budget: ThreadBudget, groups: usize, room: usize) -> Option<usize> {
    let is_even = |copies: &usize| {
        let tasks = groups * copies;
        tasks >= EVEN_TASKS * budget.threads || tasks.is_multiple_of(budget.threads)
    };
    (1..=MAX_COPIES).find(is_even).filter(|_| room >= budget.threads)
}
