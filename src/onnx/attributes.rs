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

pub fn length(node: &NodeProto, name: &str) -> TractResult<Option<usize>> {
    let Some(value) = node.get_attr_opt::<i64>(name)? else { return Ok(None) };
    let length = usize::try_from(value);
    length.map(Some).with_context(|| format!("{name} is {value}, expected no negative value"))
}

pub fn lengths(node: &NodeProto, name: &str) -> TractResult<Option<Vec<usize>>> {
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

#[derive(Clone)]
pub struct PoolAttributes {
    pub window: Window,
    /// Pads that stand beside an `auto_pad`, which has to give the same.
    repeated_pads: Option<Vec<usize>>,
}

impl PoolAttributes {
    pub fn of(node: &NodeProto) -> TractResult<Self> {
        let kernel = lengths(node, "kernel_shape")?.context("kernel_shape is missing")?;
        let ones = || vec![1; kernel.len()];
        let pads = lengths(node, "pads")?.unwrap_or_else(|| vec![0; 2 * kernel.len()]);
        let ceil_mode = flag(node, "ceil_mode")?;
        let automatic = match node.get_attr_opt("auto_pad")?.unwrap_or("NOTSET") {
            "NOTSET" | "" => None,
            "VALID" => Some(Pads::Valid),
            "SAME_UPPER" => Some(Pads::SameUpper),
            "SAME_LOWER" => Some(Pads::SameLower),
            other => {
                bail!("auto_pad is {other:?}, expected NOTSET, VALID, SAME_UPPER or SAME_LOWER")
            }
        };
        // Some exporters write zeros where they mean no pads.
        let repeats = automatic.is_some() && pads.iter().any(|&pad| pad != 0);
        let repeated_pads = repeats.then(|| pads.clone());
        let window = Window::new(&kernel)?
            .with_strides(&lengths(node, "strides")?.unwrap_or_else(ones))?
            .with_dilations(&lengths(node, "dilations")?.unwrap_or_else(ones))?
            .with_pads(automatic.unwrap_or(Pads::Explicit { pads, ceil_mode }))?;
        Ok(Self { window, repeated_pads })
    }

    /// On a symbolic axis there is nothing to compare the pads with, and `auto_pad` decides.
    pub fn check(&self, input: &[TDim]) -> TractResult<()> {
        self.window.check_rank(input.len())?;
        let Some(pads) = &self.repeated_pads else { return Ok(()) };
        let axes = self.window.rank();
        ensure!(pads.len() == 2 * axes, "pads is {pads:?}, expected {} values", 2 * axes);
        for (axis, size) in input[2..].iter().enumerate() {
            let Some(size) = size.as_i64() else { continue };
            let (before, after) = self.window.pads_at(axis, size)?;
            ensure!(
                (pads[axis] as i64, pads[axes + axis] as i64) == (before, after),
                "pads is {pads:?}, expected the {before} and {after} that auto_pad gives on axis {axis}"
            );
        }
        Ok(())
    }

    pub fn has_auto_pad(&self) -> bool {
        !matches!(self.window.pads, Pads::Explicit { .. })
    }

    /// The input of an unpooling does not show what `auto_pad` gave.
    pub fn into_unpooling_window(self) -> TractResult<Window> {
        match self.repeated_pads {
            Some(pads) => bail!("pads is {pads:?}, expected none together with auto_pad"),
            None => Ok(self.window),
        }
    }
}
