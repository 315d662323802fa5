//! One test binary, because each one has to link tract.

mod affine_grid;
mod oracle;
mod policy;
mod pooling;
mod sampling;
mod support;
mod unpooling;
