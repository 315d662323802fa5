//! Keeps the taps of a Resize for as long as its sizes stay the same.

use crate::spec::element::Element;
use crate::spec::resize::{AxisMap, ResizeCall, Resizing};
use std::sync::{Mutex, PoisonError};
use tract_core::internal::*;

/// They take 1 MiB. Beside so many, making them is a small part of a call.
const MAX_TAPS: usize = 1 << 16;

#[derive(Debug, Default)]
pub struct LatestCall(Mutex<Option<(Vec<AxisMap>, Arc<ResizeCall>)>>);

/// Ops are equal whatever they have kept.
impl PartialEq for LatestCall {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A copy of an op may be given other attributes.
impl Clone for LatestCall {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl LatestCall {
    /// As [`ResizeCall::new`]. `resizing` is the same in every call.
    pub fn get(
        &self,
        resizing: Resizing,
        element: Element,
        maps: Vec<AxisMap>,
    ) -> TractResult<Arc<ResizeCall>> {
        let latest = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((known, call)) = &*latest()
            && (known, call.element) == (&maps, element)
        {
            return Ok(call.clone());
        }
        let call = Arc::new(ResizeCall::new(resizing, element, &maps)?);
        let taps: usize =
            call.axes.iter().map(|axis| axis.taps.len() * axis.taps.longest().max(1)).sum();
        *latest() = (taps <= MAX_TAPS).then(|| (maps, call.clone()));
        Ok(call)
    }
}
