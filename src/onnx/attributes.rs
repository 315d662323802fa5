//! Reads and validates the attributes of a node.

use crate::spec::pooling::{Pads, Window};
use crate::spec::sampling::Sampling;
use tract_core::internal::*;
use tract_onnx::pb::NodeProto;

pub fn flag(node: &NodeProto, name: &str) -> TractResult<bool> {
    match node.get_attr_opt::<i64>(name)? {
        None | Some(0) => Ok(false),
        Some(1) => Ok(true),
        Some(other) => bail!("{name} is {other}, expected 0 or 1"),
    }
}

fn lengths(node: &NodeProto, name: &str) -> TractResult<Option<Vec<usize>>> {
    let Some(values) = node.get_attr_opt_slice::<i64>(name)? else { return Ok(None) };
    let lengths: Option<_> = values.iter().map(|&value| usize::try_from(value).ok()).collect();
    lengths.map(Some).with_context(|| format!("{name} is {values:?}, expected no negative value"))
}

pub fn sampling(node: &NodeProto) -> TractResult<Sampling> {
    Ok(Sampling {
        mode: node.get_attr_opt("mode")?.unwrap_or("linear").parse()?,
        padding: node.get_attr_opt("padding_mode")?.unwrap_or("zeros").parse()?,
        align_corners: flag(node, "align_corners")?,
    })
}

pub fn window(node: &NodeProto) -> TractResult<Window> {
    let kernel = lengths(node, "kernel_shape")?.context("kernel_shape is missing")?;
    let ones = || vec![1; kernel.len()];
    Window::new(&kernel)?
        .with_strides(&lengths(node, "strides")?.unwrap_or_else(ones))?
        .with_dilations(&lengths(node, "dilations")?.unwrap_or_else(ones))?
        .with_pads(pads(node, kernel.len())?)
}

fn pads(node: &NodeProto, axes: usize) -> TractResult<Pads> {
    let pads = lengths(node, "pads")?.unwrap_or_else(|| vec![0; 2 * axes]);
    let (auto_pad, ceil_mode) =
        (node.get_attr_opt("auto_pad")?.unwrap_or("NOTSET"), flag(node, "ceil_mode")?);
    let automatic = match auto_pad {
        "NOTSET" | "" => return Ok(Pads::Explicit { pads, ceil_mode }),
        "VALID" => Pads::Valid,
        "SAME_UPPER" => Pads::SameUpper,
        "SAME_LOWER" => Pads::SameLower,
        _ => bail!("auto_pad is {auto_pad:?}, expected NOTSET, VALID, SAME_UPPER or SAME_LOWER"),
    };
    ensure!(
        pads.iter().all(|&pad| pad == 0),
        "pads is {pads:?}, expected none together with auto_pad {auto_pad}"
    );
    Ok(automatic)
}
