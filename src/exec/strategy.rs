//! Chooses how the CPU runs one call of GridSample. No choice changes a result.

use super::cost::{Cost, pays_to_transpose};
use super::pack_plan::{PackPlan, Room};
use crate::cpu::sample::Traversal;
use crate::host::threads::ThreadBudget;
use crate::simd::lane_count;
use crate::spec::element::Element;
use crate::spec::sampling::{Layout, OutputFormat, SampleCall, SampleInputs};
use fearless_simd::Level;
use std::fmt;

pub struct Strategy {
    pub relayout: Relayout,
    /// The type of coordinates, weights and sums: f32 or f64.
    pub precision: Element,
    pub kernel: Kernel,
    pub budget: ThreadBudget,
}

/// What happens to a channel-last image before it is sampled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relayout {
    Keep,
    /// An image of one channel is a plane as it is.
    Reinterpret,
    /// The image is copied into planes, and a channel-last output is copied back from planes.
    Transpose,
}

#[derive(Clone, Copy)]
pub enum Kernel {
    /// A point in each lane, gathered from planes.
    Gather,
    /// The same across many small images of one channel.
    Batch,
    /// Blocks of points, from pixels in registers. Blocks that spread too far are gathered.
    Window,
    /// From a copy that has four channels side by side.
    Packed(PackPlan),
    /// A channel in each lane.
    ChannelLast,
}

impl Strategy {
    pub fn choose(level: Level, call: &SampleCall) -> Self {
        let SampleCall { inputs, output_format, .. } = call;
        let lanes = lane_count::<f32>(level);
        let relayout = match (inputs.image.layout, inputs.image.channels) {
            (Layout::Planar, _) => Relayout::Keep,
            (Layout::ChannelLast, 1) => Relayout::Reinterpret,
            _ if pays_to_transpose(inputs, output_format.layout, lanes) => Relayout::Transpose,
            _ => Relayout::Keep,
        };
        let planar = (relayout != Relayout::Keep).then(|| inputs.on_planes(inputs.image.data));
        let inputs = planar.as_ref().unwrap_or(inputs);

        let precision = precision(inputs, output_format);
        let direct = match inputs.image.layout {
            Layout::ChannelLast => Kernel::ChannelLast,
            _ if Traversal::Batch.takes(level, precision, inputs) => Kernel::Batch,
            _ if Traversal::Window.takes(level, precision, inputs) => Kernel::Window,
            _ => Kernel::Gather,
        };
        let cost = Cost::of(inputs, matches!(direct, Kernel::Window));
        let room = Room::of(inputs, precision, output_format.element, &cost);
        let budget = ThreadBudget::for_work(cost.cycles(inputs, room.is_some()));
        let packing = room.and_then(|room| room.for_sampling(inputs, budget));
        Self { relayout, precision, kernel: packing.map_or(direct, Kernel::Packed), budget }
    }
}

/// f32, unless it cannot hold the pixels or the image is too large for 32-bit offsets.
fn precision(inputs: &SampleInputs, output_format: &OutputFormat) -> Element {
    let element = inputs.image.data.element;
    let fits = match output_format.is_verbatim(inputs) {
        true => element.size() <= size_of::<f32>(),
        false => element.fits_f32() && element != Element::Bool,
    };
    if fits && inputs.addressable_in_32_bits() { Element::F32 } else { Element::F64 }
}

impl Kernel {
    pub fn traversal(self) -> Traversal {
        match self {
            Self::Batch => Traversal::Batch,
            Self::Window => Traversal::Window,
            Self::Gather | Self::Packed(_) | Self::ChannelLast => Traversal::Tiles,
        }
    }
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.relayout == Relayout::Transpose {
            f.write_str("transpose, then ")?;
        }
        let kernel = match self.kernel {
            Kernel::Gather => "gather",
            Kernel::Batch => "gather across the batch",
            Kernel::Window => "register window",
            Kernel::Packed(_) => "packs of 4 channels",
            Kernel::ChannelLast => "channel-last",
        };
        let bits = 8 * self.precision.size();
        let threads = self.budget.threads;
        write!(
            f,
            "{kernel}, in f{bits}, on {threads} thread{}",
            if threads == 1 { "" } else { "s" }
        )
    }
}
