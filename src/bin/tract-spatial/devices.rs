//! `tract-spatial devices`

use std::io::Write;
use tract_core::prelude::TractResult;
use tract_spatial::SimdLevel;

pub fn run(out: &mut impl Write) -> TractResult<()> {
    let available: Vec<_> = SimdLevel::available().iter().map(ToString::to_string).collect();
    writeln!(out, "SIMD: {} (available: {})", SimdLevel::current()?, available.join(", "))?;
    crate::device::list(out)
}
