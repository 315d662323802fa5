//! Runs the kernels with every allocation against a page that faults.
//!
//! Most blocks are guarded only during `run_guarded`. The plugin's pooled outputs and scratch are
//! guarded in every test of the suite, because a guarded run reuses what any earlier run allocated.

use crate::deform_conv::Layer;
use crate::pooling::{any_geometry, window};
use crate::resize;
use crate::roi_align;
use crate::sampling::{any_grid, any_shapes, smooth_inputs};
use crate::support::*;
use crate::unpooling::any_unpooling;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A multiple of every page size.
const PAGE: usize = 64 << 10;
const ARENA: usize = 1 << 36;

/// The alignment that tells a pooled buffer from other blocks.
const POOLED: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Guard {
    None,
    Before,
    After,
}

thread_local! {
    static GUARD: Cell<Guard> = const { Cell::new(Guard::None) };
}

static START: AtomicUsize = AtomicUsize::new(0);
static USED: AtomicUsize = AtomicUsize::new(0);

struct Guarded;

#[global_allocator]
static ALLOCATOR: Guarded = Guarded;

fn map(address: usize, len: usize, protection: i32, flags: i32) -> usize {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a fixed address is always a part of our own mappings that nothing else uses.
    let mapped = unsafe { libc::mmap(address as *mut _, len, protection, flags, -1, 0) };
    assert_ne!(mapped, libc::MAP_FAILED);
    mapped as usize
}

/// The size of a page, and that of a block in whole pages.
fn in_pages(layout: Layout) -> (usize, usize) {
    // SAFETY: it only reads a constant of the system.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    (page, layout.size().next_multiple_of(page))
}

/// A mapping of its own with a guard at each end. The arena never reuses an address, so it would
/// not last for the whole suite.
fn alloc_pooled(layout: Layout) -> *mut u8 {
    let (page, len) = in_pages(layout);
    let block = map(0, len + 2 * page, libc::PROT_NONE, 0) + page;
    map(block, len, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_FIXED) as *mut u8
}

// SAFETY: a guarded block is an aligned part of pages that were mapped for it alone.
unsafe impl GlobalAlloc for Guarded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() == POOLED {
            return alloc_pooled(layout);
        }
        if GUARD.get() == Guard::None {
            // SAFETY: the caller's promises are passed on.
            return unsafe { System.alloc(layout) };
        }
        let len = layout.size().next_multiple_of(PAGE);
        let pages =
            START.load(Relaxed).next_multiple_of(PAGE) + USED.fetch_add(len + PAGE, Relaxed) + PAGE;
        assert!(USED.load(Relaxed) < ARENA - 2 * PAGE);
        map(pages, len, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_FIXED);
        (if GUARD.get() == Guard::Before {
            pages
        } else {
            (pages + len - layout.size()) / layout.align() * layout.align()
        }) as *mut u8
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let start = START.load(Relaxed);
        if layout.align() == POOLED {
            let (page, len) = in_pages(layout);
            // SAFETY: this is the mapping that `alloc_pooled` made for the block.
            unsafe { libc::munmap(block.sub(page).cast(), len + 2 * page) };
        } else if start != 0 && (start..start + ARENA).contains(&(block as usize)) {
            map(
                block as usize / PAGE * PAGE,
                layout.size().next_multiple_of(PAGE),
                libc::PROT_NONE,
                libc::MAP_FIXED,
            );
        } else {
            // SAFETY: a block outside the arena is the system's.
            unsafe { System.dealloc(block, layout) }
        }
    }
}

/// A read or a write past either end of a tensor ends the process.
fn run_guarded(model: TypedModel, inputs: &[Tensor]) -> TractResult<()> {
    static RESERVED: std::sync::Once = std::sync::Once::new();
    RESERVED.call_once(|| START.store(map(0, ARENA, libc::PROT_NONE, 0), Relaxed));
    let plan = model.into_decluttered()?.into_runnable()?;
    for level in simd_levels() {
        let expected =
            level.scope(|| plan.run(inputs.iter().cloned().map(TValue::from).collect()))?;
        for guard in [Guard::Before, Guard::After] {
            GUARD.set(guard);
            // Aligned to no more than their elements, so that the last one touches the guard.
            // SAFETY: the bytes are those of a tensor of this type and shape.
            let exact = |it: &Tensor| unsafe {
                Tensor::from_raw_dt_align(
                    it.datum_type(),
                    it.shape(),
                    it.as_bytes(),
                    it.datum_type().size_of(),
                )
            };
            let outputs = inputs
                .iter()
                .map(|input| exact(input).map(TValue::from))
                .collect::<TractResult<_>>()
                .and_then(|inputs| level.scope(|| plan.run(inputs)));
            GUARD.set(Guard::None);
            ensure!(
                outputs?.iter().zip(&expected).all(|(a, b)| a.as_bytes() == b.as_bytes()),
                "on {level}"
            );
        }
    }
    Ok(())
}

/// Fails if the pool's buffers no longer have the alignment `POOLED`, and so lose their guards.
#[test]
fn pooled_buffers_are_guarded_whoever_allocates_them() -> TractResult<()> {
    let (_reader, writer) = std::io::pipe()?;
    // SAFETY: the kernel checks the address, and answers with an error in place of a fault.
    let is_readable = |at: *const u8| unsafe { libc::write(writer.as_raw_fd(), at.cast(), 1) == 1 };
    let inputs = [Tensor::zero::<f32>(&[1, 1, 4, 4])?, Tensor::zero::<f32>(&[1, 128, 128, 2])?];
    let plan = single(GridSample::new(Sampling::default()), &inputs)?.into_runnable()?;
    let outputs = plan.run(inputs.into_iter().map(TValue::from).collect())?;
    let start = outputs[0].as_bytes().as_ptr();
    assert!(is_readable(start));
    assert!(!is_readable(start.wrapping_sub(1)));
    Ok(())
}

#[test]
fn sampling_stays_inside_its_tensors() {
    for_seeds(120, |rng| {
        let (image, grid) = any_shapes(rng);
        let sampling = any_sampling(rng);
        let datum_type = pick(
            rng,
            &[DatumType::F32, DatumType::F32, DatumType::F16, DatumType::U8, DatumType::F64],
        );
        let inputs = [any_values(rng, datum_type, &image), any_grid(rng, DatumType::F32, &grid)];
        run_guarded(single(GridSample::new(sampling), &inputs)?, &inputs)
    });
}

#[test]
fn smooth_sampling_stays_inside_its_tensors() {
    for_seeds(60, |rng| {
        let inputs = smooth_inputs(rng);
        run_guarded(single(GridSample::new(any_sampling(rng)), &inputs)?, &inputs)
    });
}

/// A load of three channels is rounded up, and must not pass the last pixel.
#[test]
fn interleaved_frames_stay_inside_their_tensors() {
    for_seeds(80, |rng| {
        let (mut image, grid) = any_shapes(rng);
        image[1] = pick(rng, &[1, 2, 3, 3, 4, 5, 11]);
        let datum_type = pick(rng, &[DatumType::F32, DatumType::F16, DatumType::U8]);
        let inputs = [any_values(rng, datum_type, &image), any_grid(rng, DatumType::F32, &grid)];
        let (model, inputs) = crate::kernels::channel_last(any_sampling(rng), &inputs, rng.bool())?;
        run_guarded(model, &inputs)
    });
}

#[test]
fn unpooling_stays_inside_its_tensors() {
    for_seeds(60, |rng| {
        let shape = [1, rng.usize(1..4), rng.usize(1..5), rng.usize(1..40)];
        let (model, inputs, _) = any_unpooling(rng, shape)?;
        run_guarded(model, &inputs)
    });
}

#[test]
fn pooling_stays_inside_its_tensors() {
    for_seeds(120, |rng| {
        let longest = pick(rng, &[&[4000][..], &[9, 9], &[70, 80], &[6, 7, 40]]);
        let (axes, shape) = any_geometry(rng, longest);
        let datum_type = pick(rng, &[DatumType::F32, DatumType::F32, DatumType::U8]);
        let inputs = [any_values(rng, datum_type, &shape)];
        run_guarded(single(MaxPoolWithIndices::new(window(&axes, rng.bool())?), &inputs)?, &inputs)
    });
}

#[test]
fn boxes_stay_inside_their_tensors() {
    for_seeds(60, |rng| {
        let shape = roi_align::any_shape(rng);
        let (binning, inputs) = roi_align::any_boxes(rng, shape, 4);
        run_guarded(single(RoiAlign::new(binning)?, &inputs)?, &inputs)
    });
}

#[test]
fn resizing_stays_inside_its_tensors() {
    for_seeds(100, |rng| {
        let shape = resize::any_shape(rng);
        let trial = resize::Trial::any(rng, &shape, true);
        run_guarded(trial.model()?, &trial.inputs)
    });
}

#[test]
fn deformed_taps_stay_inside_their_tensors() {
    for_seeds(25, |rng| {
        let layer = Layer::any(rng);
        let datum_type = pick(rng, &[DatumType::F32, DatumType::F32, DatumType::F16]);
        let inputs = layer.inputs(rng, datum_type);
        run_guarded(single(layer.op()?, &inputs)?, &inputs)
    });
}

#[test]
fn fused_ops_and_gradients_stay_inside_their_tensors() {
    let is_ours_alone = |case: &Case| {
        !["raft", "segment", "peaks", "quantized", "unpool"]
            .iter()
            .any(|name| case.name.starts_with(name))
    };
    for case in ["patterns", "gradient"].into_iter().flat_map(cases).filter(is_ours_alone) {
        run_guarded(case.load().unwrap(), &case.sets[0][0]).context(case.name).unwrap();
    }
}
