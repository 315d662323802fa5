//! Saves and loads every op as NNEF. This is a stored format: docs/nnef.md defines it, and the
//! files in models/nnef must load for good.

mod arguments;
mod deform_conv;
mod dims;
mod file;
mod grid_expr;
mod pooling;
mod resize;
mod roi_align;
mod sampling;
mod stock;
mod stock_resize;
mod utility;

pub use file::read_nnef;

use crate::extension::WithSpatial;
use crate::ops::list::each_operator;
use arguments::InNnef;
use tract_nnef::internal::*;

/// Also the name under which the registry appears in files. An incompatible change takes a new one.
const REGISTRY: &str = "tract_spatial";

impl WithSpatial for Nnef {
    fn enable_spatial(&mut self) {
        // A file names every registry that has written to it, and stock tract must load a plain
        // GridSample. So that one is written by tract's own registry.
        if let Some(core) =
            self.registries.iter_mut().find(|registry| registry.id.0 == "tract_core")
        {
            sampling::register_plain(core);
        }
        stock::register(self);
        stock_resize::register(self);
        let mut registry = Registry::new(REGISTRY);
        each_operator!(O => O::register(&mut registry));
        utility::register(&mut registry);
        self.registries.push(registry);
    }
}
