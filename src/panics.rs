//! tract's own operators panic on some bad models. To the user, that is an error like any other.

use std::panic::{AssertUnwindSafe, catch_unwind};
use tract_core::internal::*;

/// Runs `task`, and turns a panic in it into an error.
pub fn as_error<T>(task: impl FnOnce() -> TractResult<T>) -> TractResult<T> {
    catch_unwind(AssertUnwindSafe(task)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied());
        bail!("tract cannot handle this model: {}", text.unwrap_or("no reason is given"))
    })
}
