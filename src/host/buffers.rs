//! Recycles outputs and scratch memory. Faulting in fresh pages can cost more than a kernel.

use crate::spec::limits;
use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tract_core::internal::*;

/// The allocator recycles smaller outputs by itself.
const MIN_POOLED: usize = 4 << 10;

const MAX_BUFFERS: usize = 64;

/// The pool holds at most this many times the largest buffer that was asked for.
const MAX_LARGEST: usize = 4;

/// Below this total, the pool is not trimmed.
const MIN_CAPACITY: usize = 16 << 20;

/// A page, which a device can then import.
const ALIGNMENT: usize = 4096;

/// One pool serves every node, so that a layer reuses what an earlier one left in the cache.
static POOL: Mutex<Pool> = Mutex::new(Pool { free: VecDeque::new(), bytes: 0, largest: 0 });

struct Pool {
    /// Oldest first.
    free: VecDeque<Buffer>,
    bytes: usize,
    /// 0 from when an op is dropped until another one runs.
    largest: usize,
}

impl Pool {
    fn lock() -> MutexGuard<'static, Self> {
        POOL.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&mut self, size: usize) -> Option<Buffer> {
        self.largest = self.largest.max(size);
        let found =
            self.free.remove(self.free.iter().rposition(|buffer| buffer.storage.len() == size)?)?;
        self.bytes -= size;
        Some(found)
    }

    fn give(&mut self, buffer: Buffer) {
        if buffer.storage.is_empty() || buffer.storage.len() > self.largest {
            return;
        }
        self.bytes += buffer.storage.len();
        self.free.push_back(buffer);
        let capacity = self.largest.saturating_mul(MAX_LARGEST).max(MIN_CAPACITY);
        while self.bytes > capacity || self.free.len() > MAX_BUFFERS {
            self.bytes -= self.free.pop_front().map_or(0, |oldest| oldest.storage.len());
        }
    }
}

/// An op's right to use the pool. Dropping one empties it, so memory goes with the model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Buffers(());

impl Drop for Buffers {
    fn drop(&mut self) {
        *Pool::lock() = Pool { free: VecDeque::new(), bytes: 0, largest: 0 };
    }
}

impl Buffers {
    /// A tensor with arbitrary contents.
    pub fn output(&self, datum_type: DatumType, shape: &[usize]) -> TractResult<Tensor> {
        match limits::byte_size(shape, datum_type.size_of())? {
            ..MIN_POOLED => Tensor::zero_dt(datum_type, shape),
            size => Ok(Tensor::from_storage(datum_type, shape, self.lease(size)?)),
        }
    }

    /// At least `size` arbitrary bytes.
    pub fn scratch(&self, size: usize) -> TractResult<Lease> {
        // Rounded, so that nodes with similar needs share.
        self.lease(limits::byte_size(&[size], 1)?.next_multiple_of(16 << 10))
    }

    fn lease(&self, size: usize) -> TractResult<Lease> {
        if let Some(buffer) = Pool::lock().take(size) {
            return Ok(Lease(buffer));
        }
        // tract panics when memory runs out, so the allocator is asked first.
        let mut probe = Vec::<u8>::new();
        probe
            .try_reserve_exact(size)
            .with_context(|| format!("{size} bytes cannot be allocated"))?;
        drop(std::hint::black_box(probe));
        Ok(Lease(Buffer {
            attachment: None,
            was_exposed: false,
            storage: Tensor::zero_aligned::<u8>(&[size], ALIGNMENT)?.into_blob()?.into(),
        }))
    }
}

/// A buffer that goes back to the pool when it is dropped.
#[derive(Debug, Default)]
pub struct Lease(Buffer);

#[derive(Debug, Default)]
struct Buffer {
    /// Whatever a back end has tied to the memory. It is dropped first.
    attachment: Option<Box<dyn Any + Send + Sync>>,
    /// Whether it has lost an attachment to a writer. It would likely lose the next one too.
    was_exposed: bool,
    storage: PlainStorage,
}

impl Drop for Lease {
    fn drop(&mut self) {
        Pool::lock().give(std::mem::take(&mut self.0));
    }
}

impl Lease {
    /// `None` if an attachment would not last.
    #[cfg(feature = "vulkan")]
    pub fn attachment(&mut self) -> Option<&mut Option<Box<dyn Any + Send + Sync>>> {
        (!self.0.was_exposed).then_some(&mut self.0.attachment)
    }
}

impl Deref for Lease {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0.storage
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0.storage
    }
}

impl PartialEq for Lease {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Lease {}

impl fmt::Display for Lease {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.storage.fmt(f)
    }
}

impl TensorStorage for Lease {
    fn byte_len(&self) -> usize {
        self.0.storage.len()
    }

    fn is_empty(&self) -> bool {
        self.0.storage.is_empty()
    }

    fn deep_clone(&self) -> Box<dyn TensorStorage> {
        self.0.storage.deep_clone()
    }

    fn as_plain_ram(&self) -> Option<&PlainStorage> {
        Some(&self.0.storage)
    }

    /// The caller may swap the storage for another, and so free what the attachment is tied to.
    fn as_plain_ram_mut(&mut self) -> Option<&mut PlainStorage> {
        self.0.was_exposed |= self.0.attachment.take().is_some();
        Some(&mut self.0.storage)
    }

    fn into_plain_ram(mut self: Box<Self>) -> Option<PlainStorage> {
        self.0.attachment = None;
        Some(std::mem::take(&mut self.0.storage))
    }

    fn dyn_hash(&self, state: &mut dyn std::hash::Hasher) {
        self.0.storage.dyn_hash(state);
    }

    fn exotic_fact(&self, _: &[usize]) -> TractResult<Option<Box<dyn ExoticFact>>> {
        Ok(None)
    }

    fn is_exotic(&self) -> bool {
        false
    }
}

#[cfg(all(test, feature = "vulkan"))]
mod tests {
    use super::*;

    #[test]
    fn an_attachment_is_gone_before_its_memory_can_be_swapped_out() -> TractResult<()> {
        let witness = Arc::new(());
        let mut lease = Buffers::default().lease(5 * ALIGNMENT + 3)?;
        *lease.attachment().context("a new buffer")? = Some(Box::new(witness.clone()));
        lease.fill(1);
        assert_eq!(Arc::strong_count(&witness), 2);
        let storage = lease.as_plain_ram_mut().context("plain storage")?;
        assert_eq!(Arc::strong_count(&witness), 1);
        drop(std::mem::take(storage));
        Ok(())
    }
}
