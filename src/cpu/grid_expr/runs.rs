//! Cuts the points into runs of one width, along which operands repeat.

use crate::spec::formula::BoundOperand;
use crate::spec::strided_index::StridedIndex;
use std::ops::{BitOr, Range};

/// The width at which all points are one run.
const UNCUT: usize = usize::MAX;

/// Fewer points do not pay for making tables.
const MIN_POINTS: usize = 1024;

/// From this width on, starting a run costs little beside its points.
const AMPLE_WIDTH: usize = 256;

/// A table of columns is read for every run, so it has to stay in the cache.
const MAX_COLUMNS: usize = 1 << 13;

/// Tables of runs are made before the work is shared among threads, so they have to stay small.
const MAX_RUNS: usize = 1 << 18;

/// A width at which some operand starts or stops repeating.
pub fn choose_width(operands: &[BoundOperand]) -> usize {
    let points = operands.first().map_or(0, |operand| operand.walk.len());
    if points < MIN_POINTS {
        return UNCUT;
    }
    let repeating =
        operands.iter().filter(|operand| operand.walk.steps().any(|step| step.stride == 0));
    let widths = repeating.flat_map(|operand| {
        operand.walk.steps().rev().scan(1usize, |width, step| {
            *width = width.saturating_mul(step.len);
            Some(*width)
        })
    });
    let preference = |&width: &usize| match width {
        AMPLE_WIDTH..=MAX_COLUMNS => (0, width),
        ..AMPLE_WIDTH => (1, AMPLE_WIDTH - width),
        _ => (2, width),
    };
    widths
        .filter(|width| (2..points).contains(width) && points <= width.saturating_mul(MAX_RUNS))
        .min_by_key(preference)
        .unwrap_or(UNCUT)
}

/// What a value depends on.
#[derive(Clone, Copy, PartialEq)]
pub enum Varies {
    Never,
    ByRun,
    ByColumn,
    ByPoint,
}

impl Varies {
    pub fn of(walk: &StridedIndex, width: usize) -> Self {
        if walk.is_still() {
            return Self::Never;
        }
        if width == UNCUT {
            return Self::ByPoint;
        }
        match walk.split(width) {
            Some([_, columns]) if columns.is_still() => Self::ByRun,
            Some([runs, _]) if runs.is_still() && width <= MAX_COLUMNS => Self::ByColumn,
            _ => Self::ByPoint,
        }
    }
}

/// What a function of two values depends on.
impl BitOr for Varies {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        match (self, other) {
            (Self::Never, only) | (only, Self::Never) => only,
            _ if self == other => self,
            _ => Self::ByPoint,
        }
    }
}

/// The part of a run that lies in a tile.
#[derive(Clone, Copy)]
pub struct RunPart {
    pub run: usize,
    pub column: usize,
    /// Where it starts in the tile.
    pub start: usize,
    pub len: usize,
}

#[inline(always)]
pub fn parts(points: &Range<usize>, width: usize) -> impl Iterator<Item = RunPart> {
    let total = points.len();
    let mut next =
        RunPart { run: points.start / width, column: points.start % width, start: 0, len: 0 };
    std::iter::from_fn(move || {
        let part = RunPart { len: (total - next.start).min(width - next.column), ..next };
        next = RunPart { run: part.run + 1, column: 0, start: part.start + part.len, len: 0 };
        (part.len > 0).then_some(part)
    })
}
