//! Chooses the passes of a pooling. Costs are rough cycles for one vector of 8 lanes.

use super::doubling;
use super::gather::run_len;
use super::lanes::MAX_STEP;
use crate::simd::Real;
use crate::spec::PerAxis;
use crate::spec::pooling::PoolAxis;

/// For a round of `doubling.rs`, and the elements that would cost as much as starting one.
const ROUND_COST: f64 = 6.0;
const ROW_SETUP: f64 = 32.0;

/// A row is not copied with its padding if that makes it more times as long.
const MAX_PADDING_FACTOR: usize = 8;

/// To store a vector of maxima and load it again.
const PASS_COST: f64 = 4.0;

/// For a tap that is one load.
const TAP_COST: f64 = 1.5;

/// For each element that `sliding.rs` reads, and each that it writes.
const SLIDING_COST: f64 = 5.0;

/// For the windows of a vector in `reduce.rs`, and for each of their taps.
const REDUCE_SETUP: f64 = 400.0;
const REDUCE_TAP_COST: f64 = 1.0;

/// A window of more rows is never pooled in one pass, to keep the list of rows small.
const MAX_DEPTH: usize = 64;

/// The kernel that pools the innermost axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstPass {
    Shuffle,
    Gather,
    Doubling,
    Reduce,
}

/// The kernel that pools an axis of maxima.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaterPass {
    Columns,
    Sliding,
}

#[derive(Debug)]
pub struct PoolPlan {
    pub first: FirstPass,
    /// For each axis that the first pass leaves, from the outermost.
    pub later: PerAxis<LaterPass>,
    /// The first pass takes all the rows of a window, and is the only one.
    pub single_pass: bool,
    /// The rows of a window that the first pass takes.
    pub depth: usize,
}

impl PoolPlan {
    pub fn new<R: Real>(axes: &[PoolAxis]) -> Self {
        let (last, outer) = axes.split_last().expect("a window has an axis");
        let (first, row_cost) = first_pass::<R>(last);
        // Per vector of outputs, an earlier pass runs once for each row that a later one strides
        // over.
        let mut separable = 0.0;
        let mut rows = 1.0;
        for axis in outer {
            separable += rows * (axis.most_taps() as f64 * TAP_COST + PASS_COST);
            rows *= axis.input as f64 / axis.output as f64;
        }
        separable += rows * (row_cost + PASS_COST);
        let depth = outer.iter().fold(1, |depth, axis| axis.kernel.saturating_mul(depth));
        let can_list_rows = match first {
            FirstPass::Shuffle => outer.iter().all(PoolAxis::is_never_empty),
            FirstPass::Gather => outer.iter().all(|axis| !axis.is_padded(&(0..axis.output))),
            FirstPass::Doubling | FirstPass::Reduce => false,
        };
        let is_cheaper = depth <= MAX_DEPTH && depth as f64 * row_cost <= separable + PASS_COST;
        let single_pass = can_list_rows && is_cheaper;
        let later: PerAxis<_> = outer.iter().filter(|_| !single_pass).map(later_pass).collect();

        Self { first, later, single_pass, depth: if single_pass { depth } else { 1 } }
    }
}

/// The cheapest kernel for the innermost axis, and its cost for a vector of outputs in one row.
fn first_pass<R: Real>(axis: &PoolAxis) -> (FirstPass, f64) {
    let taps = axis.most_taps();
    let run = run_len::<R>(axis);
    let gather = taps.div_ceil(run) as f64 * if run == 1 { 6.0 } else { 12.0 };
    let widest = if size_of::<R>() == 4 { MAX_STEP } else { 1 };
    // Shuffling gives each row its own vectors. For one or two outputs a row, that wastes too much.
    let (first, cost) = match axis.stride <= widest && axis.output > 2 {
        true => (FirstPass::Shuffle, taps as f64 * (TAP_COST + 0.3 * (axis.stride - 1) as f64)),
        false => (FirstPass::Gather, gather),
    };
    let row_len = doubling::row_len(axis);
    // Copying the row in and out costs as much as four rounds.
    let rounds = f64::from(doubling::rounds(axis) + 4);
    let doubling = ROUND_COST * rounds * (row_len as f64 + ROW_SETUP) / axis.output as f64;
    let fits = row_len / MAX_PADDING_FACTOR <= axis.input.max(axis.output);
    let reduce = REDUCE_SETUP + taps as f64 * REDUCE_TAP_COST;
    let others = [
        fits.then_some((FirstPass::Doubling, doubling)),
        (axis.dilation == 1).then_some((FirstPass::Reduce, reduce)),
    ];
    others
        .into_iter()
        .flatten()
        .fold((first, cost), |best, it| if it.1 < best.1 { it } else { best })
}

fn later_pass(axis: &PoolAxis) -> LaterPass {
    let slides = sliding_cost(axis) < axis.most_taps() as f64 * TAP_COST;
    if slides { LaterPass::Sliding } else { LaterPass::Columns }
}

/// For each vector of outputs.
fn sliding_cost(axis: &PoolAxis) -> f64 {
    // An element is read twice: for a tail and for a head.
    let taps_each = axis.input as f64 / axis.output as f64;
    SLIDING_COST * (2.0 * taps_each + 1.0)
}
