//! Chooses how the CPU runs one call of GridSample. No choice changes a result.

use super::cost::Cost;
use super::pack_plan::PackPlan;
use crate::cpu::sample::{Kernel, MAX_INTERLEAVED, Method, can_pack};
use crate::host::threads::ThreadBudget;
use crate::simd::{lane_count, narrowed};
use crate::spec::element::Element;
use crate::spec::sampling::{Layout, SampleCall, SampleInputs};
use fearless_simd::Level;
use std::fmt;

/// Levels with fewer lanes have no fused multiply-add, and so would round differently.
const MIN_NARROWED_LANES: usize = 8;

pub struct Strategy {
    /// The type of coordinates, weights and sums: f32 or f64.
    pub precision: Element,
    pub method: Method,
    pub packing: Option<PackPlan>,
    /// With one channel or one point, both layouts are the same in memory. This one suits the kernel.
    pub output_layout: Layout,
    pub budget: ThreadBudget,
}

impl Strategy {
    pub fn choose(level: Level, call: &SampleCall) -> Self {
        let inputs = &call.inputs;
        let precision = precision(call);
        let (mut method, direct) = cheapest(inputs, direct_methods(level, precision, call))
            .expect("one kernel takes planes, and one takes any channel-last image");
        let packed = cheapest(inputs, packed_methods(level, precision, inputs));
        let direct = direct.total(inputs);
        let least = packed.iter().fold(direct, |least, (_, cost)| least.min(cost.total(inputs)));
        let budget = ThreadBudget::for_work(Cost::cycles(least));

        let mut packing = None;
        if let Some((packed, cost)) = packed
            && let Some((plan, time)) = PackPlan::quickest(call, packed, &cost, budget)
            && time < direct / budget.threads as u64
        {
            method = packed;
            packing = Some(plan);
        }
        let output_layout = match method.kernel {
            _ if inputs.image.channels == 1 => Layout::Planar,
            Kernel::Channels if inputs.points == 1 && packing.is_none() => Layout::ChannelLast,
            _ => call.output_format.layout,
        };
        Self { precision, method, packing, output_layout, budget }
    }
}

/// Of methods that cost the same, the first.
fn cheapest(
    inputs: &SampleInputs,
    methods: impl Iterator<Item = Method>,
) -> Option<(Method, Cost)> {
    methods
        .map(|method| (method, Cost::of(inputs, method)))
        .min_by_key(|(_, cost)| cost.total(inputs))
}

/// Those that read the image as it is. `Batch` is first, since it saves calls that costs do not count.
fn direct_methods(
    level: Level,
    precision: Element,
    call: &SampleCall,
) -> impl Iterator<Item = Method> {
    [Kernel::Batch, Kernel::Nearest, Kernel::Points, Kernel::Permute, Kernel::Channels]
        .into_iter()
        .filter(move |kernel| kernel.takes(level, precision, call))
        .map(move |kernel| Method {
            level: level_for(kernel, level, &call.inputs),
            kernel,
            pack_channels: None,
        })
}

fn packed_methods(
    level: Level,
    precision: Element,
    inputs: &SampleInputs,
) -> impl Iterator<Item = Method> {
    let channels = inputs.image.channels;
    let by_channel = level_for(Kernel::Channels, level, inputs);
    let few = Method { level, kernel: Kernel::Points, pack_channels: Some(channels) };
    let many = Method {
        level: by_channel,
        kernel: Kernel::Channels,
        pack_channels: Some(lane_count::<f32>(by_channel)),
    };
    let is_packable = precision == Element::F32 && can_pack(&inputs.image);
    [many]
        .into_iter()
        .chain((channels <= MAX_INTERLEAVED).then_some(few))
        .filter(move |_| is_packable)
}

/// A vector of channels is no wider than it has to be.
fn level_for(kernel: Kernel, best: Level, inputs: &SampleInputs) -> Level {
    match kernel {
        Kernel::Channels => {
            narrowed(best, inputs.image.channels.next_power_of_two().max(MIN_NARROWED_LANES))
        }
        _ => best,
    }
}

/// f32, unless it cannot hold the pixels or the image is too large for 32-bit offsets.
fn precision(SampleCall { inputs, output_format, .. }: &SampleCall) -> Element {
    let element = inputs.image.data.element;
    let fits = match output_format.is_verbatim(inputs) {
        true => element.size() <= size_of::<f32>(),
        false => element.fits_f32() && element != Element::Bool,
    };
    if fits && inputs.has_32_bit_offsets() { Element::F32 } else { Element::F64 }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.method.kernel {
            Kernel::Points => "a point in each lane",
            Kernel::Batch => "a point in each lane, across the batch",
            Kernel::Nearest => "a point in each lane, straight from the grid",
            Kernel::Permute => "squares of points, from registers",
            Kernel::Channels => "a channel in each lane",
        })?;
        if let Some(pack_channels) = self.method.pack_channels {
            write!(f, ", from packs of {pack_channels} channels")?;
        }
        let bits = 8 * self.precision.size();
        let threads = self.budget.threads;
        write!(f, ", in f{bits}, on {threads} thread{}", if threads == 1 { "" } else { "s" })
    }
}
