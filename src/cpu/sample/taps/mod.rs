//! The first half of sampling: from the coordinates of a tile of points to their [`Taps`].
//!
//! A tap is one of the pixels that a sample reads, with its weight. Taps are the same for every
//! channel, so they are made once and then blended for each.

pub mod axis;
mod batch;
mod builder;
mod product;
mod stored;
mod table;
mod tap_writer;
mod tile;

pub use batch::Batch;
pub use builder::{Form, TapBuilder, Weighting};
pub use stored::deinterleave;
pub use table::TapTable;
pub use tile::{Taps, Tile};
