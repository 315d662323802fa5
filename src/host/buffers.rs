//! Recycles outputs and scratch memory. Faulting in fresh pages can cost more than a kernel.

use crate::spec::limits;
use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut, RangeInclusive};
use std::sync::{Mutex, MutexGuard, PoisonError, Weak};
use tract_core::internal::*;

/// The allocator recycles smaller outputs by itself.
const MIN_POOLED: usize = 4 << 10;

const MAX_BUFFERS: usize = 64;

/// The pool holds at most this many times the largest buffer that was asked for.
const MAX_LARGEST: usize = 4;

/// The limit on the pool's bytes is never below this.
const MIN_CAPACITY: usize = 16 << 20;

/// A page, which a device can then import.
const ALIGNMENT: usize = 4096;

/// Scratch may take a buffer this many times as large as it needs.
const MAX_SLACK: usize = 2;

#[derive(Default)]
struct Pool {
    /// Oldest first.
    free: VecDeque<Buffer>,
    bytes: usize,
    largest: usize,
}

impl Pool {
    /// The smallest buffer of one of these sizes, and of those the one that was used last.
    fn take(&mut self, sizes: RangeInclusive<usize>) -> Option<Buffer> {
        self.largest = self.largest.max(*sizes.start());
        let newest_first = self.free.iter().map(|buffer| buffer.storage.len()).enumerate().rev();
        let (index, size) =
            newest_first.filter(|(_, size)| sizes.contains(size)).min_by_key(|(_, size)| *size)?;
        self.bytes -= size;
        self.free.remove(index)
    }

    fn give(&mut self, buffer: Buffer) {
        // tract may have swapped the storage for one of its own.
        let is_aligned = buffer.storage.as_ptr().addr().is_multiple_of(ALIGNMENT);
        if !is_aligned || !(1..=self.largest).contains(&buffer.storage.len()) {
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

/// Ignores poisoning: the pool is only a cache.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An op's share in a pool, which is freed with the last op that has one.
#[derive(Clone)]
pub struct Buffers(Arc<Mutex<Pool>>);

/// Joins the pool of the ops that are alive, so that a layer reuses what an earlier one has left in
/// the cache.
impl Default for Buffers {
    fn default() -> Self {
        static CURRENT: Mutex<Weak<Mutex<Pool>>> = Mutex::new(Weak::new());
        let mut current = lock(&CURRENT);
        let pool = current.upgrade().unwrap_or_default();
        *current = Arc::downgrade(&pool);
        Self(pool)
    }
}

/// Ops are equal whatever memory they hold.
impl PartialEq for Buffers {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Buffers {}

impl Hash for Buffers {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl fmt::Debug for Buffers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Buffers")
    }
}

impl Buffers {
    /// A tensor with arbitrary contents.
    pub fn output(&self, datum_type: DatumType, shape: &[usize]) -> TractResult<Tensor> {
        match limits::byte_size(shape, datum_type.size_of())? {
            ..MIN_POOLED => Tensor::zero_dt(datum_type, shape),
            // tract takes the length of the storage for that of the tensor, so it has to be exact.
            size => Ok(Tensor::from_storage(datum_type, shape, self.lease(size..=size)?)),
        }
    }

    /// At least `size` arbitrary bytes.
    pub fn scratch(&self, size: usize) -> TractResult<Lease> {
        // Rounded, so that nodes with similar needs share.
        let size = limits::byte_size(&[size], 1)?.next_multiple_of(16 << 10);
        self.lease(size..=size.saturating_mul(MAX_SLACK))
    }

    /// Leases `sizes.start()` bytes, reusing a buffer whose length is in `sizes`.
    fn lease(&self, sizes: RangeInclusive<usize>) -> TractResult<Lease> {
        let size = *sizes.start();
        let lease = |buffer| Lease { buffer, size, pool: Arc::downgrade(&self.0) };
        if let Some(buffer) = lock(&self.0).take(sizes) {
            return Ok(lease(buffer));
        }
        // tract panics when memory runs out, so the allocator is asked first.
        let mut probe = Vec::<u8>::new();
        probe
            .try_reserve_exact(size)
            .with_context(|| format!("{size} bytes cannot be allocated"))?;
        drop(std::hint::black_box(probe));
        Ok(lease(Buffer {
            attachment: None,
            was_exposed: false,
            storage: Tensor::zero_aligned::<u8>(&[size], ALIGNMENT)?.into_blob()?.into(),
        }))
    }
}

/// A buffer that goes back to the pool when it is dropped.
#[derive(Debug, Default)]
pub struct Lease {
    buffer: Buffer,
    /// The bytes that were asked for.
    size: usize,
    /// An output may outlive its model, and must not keep the pool alive.
    pool: Weak<Mutex<Pool>>,
}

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
        if let Some(pool) = self.pool.upgrade() {
            lock(&pool).give(std::mem::take(&mut self.buffer));
        }
    }
}

impl Lease {
    /// `None` if an attachment would not last.
    #[cfg(feature = "vulkan")]
    pub fn attachment(&mut self) -> Option<&mut Option<Box<dyn Any + Send + Sync>>> {
        (!self.buffer.was_exposed).then_some(&mut self.buffer.attachment)
    }
}

impl Deref for Lease {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer.storage[..self.size.min(self.buffer.storage.len())]
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut [u8] {
        let size = self.size.min(self.buffer.storage.len());
        &mut self.buffer.storage[..size]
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
        self.buffer.storage.fmt(f)
    }
}

impl TensorStorage for Lease {
    fn byte_len(&self) -> usize {
        self.buffer.storage.len()
    }

    fn is_empty(&self) -> bool {
        self.buffer.storage.is_empty()
    }

    fn deep_clone(&self) -> Box<dyn TensorStorage> {
        self.buffer.storage.deep_clone()
    }

    fn as_plain_ram(&self) -> Option<&PlainStorage> {
        Some(&self.buffer.storage)
    }

    /// The caller may swap the storage for another, and so free what the attachment is tied to.
    fn as_plain_ram_mut(&mut self) -> Option<&mut PlainStorage> {
        self.buffer.was_exposed |= self.buffer.attachment.take().is_some();
        Some(&mut self.buffer.storage)
    }

    fn into_plain_ram(mut self: Box<Self>) -> Option<PlainStorage> {
        self.buffer.attachment = None;
        Some(std::mem::take(&mut self.buffer.storage))
    }

    fn dyn_hash(&self, state: &mut dyn Hasher) {
        self.buffer.storage.dyn_hash(state);
    }

    fn exotic_fact(&self, _: &[usize]) -> TractResult<Option<Box<dyn ExoticFact>>> {
        Ok(None)
    }

    fn is_exotic(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KIB: usize = 1 << 10;

    /// Apart from the pool of the other tests.
    fn own_pool() -> Buffers {
        Buffers(Arc::default())
    }

    fn held(buffers: &Buffers) -> Vec<usize> {
        lock(&buffers.0).free.iter().map(|buffer| buffer.storage.len() / KIB).collect()
    }

    #[test]
    fn live_ops_share_one_pool() {
        assert!(Arc::ptr_eq(&Buffers::default().0, &Buffers::default().0));
    }

    #[test]
    fn memory_goes_with_the_last_op_and_no_sooner() -> TractResult<()> {
        let buffers = own_pool();
        let output = buffers.output(DatumType::U8, &[32 * KIB])?;
        drop(buffers.scratch(64 * KIB)?);
        drop(buffers.clone());
        assert_eq!(held(&buffers), [64]);
        let pool = Arc::downgrade(&buffers.0);
        drop(buffers);
        assert!(pool.upgrade().is_none());
        assert_eq!(output.as_bytes().len(), 32 * KIB);
        Ok(())
    }

    #[test]
    fn scratch_takes_the_best_fit_and_an_output_the_exact_one() -> TractResult<()> {
        let buffers = own_pool();
        drop([
            buffers.scratch(96 * KIB)?,
            buffers.scratch(128 * KIB)?,
            buffers.scratch(512 * KIB)?,
        ]);
        let scratch = buffers.scratch(64 * KIB)?;
        assert_eq!((scratch.len(), held(&buffers)), (64 * KIB, vec![128, 512]));
        let _too_small_for_512 = buffers.scratch(144 * KIB)?;
        let _other_size = buffers.output(DatumType::U8, &[127 * KIB])?;
        assert_eq!(held(&buffers), [128, 512]);
        let _same_size = buffers.output(DatumType::F32, &[32 * KIB])?;
        assert_eq!(held(&buffers), [512]);
        Ok(())
    }

    #[test]
    fn the_oldest_buffers_go_when_the_pool_is_full() -> TractResult<()> {
        let buffers = own_pool();
        for size in 4..104 {
            buffers.output(DatumType::U8, &[size * KIB])?;
        }
        assert_eq!(held(&buffers), (104 - MAX_BUFFERS..104).collect::<Vec<_>>());
        Ok(())
    }

    #[test]
    #[cfg(feature = "vulkan")]
    fn an_attachment_is_gone_before_its_memory_can_be_swapped_out() -> TractResult<()> {
        let witness = Arc::new(());
        let mut lease = own_pool().scratch(5 * ALIGNMENT)?;
        *lease.attachment().context("a new buffer")? = Some(Box::new(witness.clone()));
        lease.fill(1);
        assert_eq!(Arc::strong_count(&witness), 2);
        let storage = lease.as_plain_ram_mut().context("plain storage")?;
        assert_eq!(Arc::strong_count(&witness), 1);
        drop(std::mem::take(storage));
        Ok(())
    }
}
