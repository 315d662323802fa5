//! Weighted pixels along one axis, for operators that treat each axis on its own.

use super::limits::MAX_AXIS_TAPS;
use tract_core::internal::*;

#[derive(Clone, Copy, Debug)]
pub struct Tap {
    pub index: usize,
    pub weight: f64,
}

/// A list of taps for each of a series of outputs.
#[derive(Clone, Debug)]
pub struct AxisTaps {
    /// Where each list starts, and where the last one ends.
    bounds: Vec<usize>,
    taps: Vec<Tap>,
    longest: usize,
}

impl AxisTaps {
    /// Has no list yet. Fails if that many would be past the limit.
    pub fn with_capacity(lists: u64, taps: u64) -> TractResult<Self> {
        let most = taps.max(lists);
        ensure!(
            most <= MAX_AXIS_TAPS,
            "the call needs {most} taps along an axis, past the limit of {MAX_AXIS_TAPS}"
        );
        let mut table = Self { bounds: vec![0], taps: vec![], longest: 0 };
        table.bounds.try_reserve_exact(lists as usize)?;
        table.taps.try_reserve_exact(taps as usize)?;
        Ok(table)
    }

    /// Adds a tap to the open list.
    pub fn push(&mut self, tap: Tap) {
        self.taps.push(tap);
    }

    /// The taps since the last `close`.
    pub fn open(&mut self) -> &mut [Tap] {
        &mut self.taps[self.bounds[self.bounds.len() - 1]..]
    }

    pub fn close(&mut self) {
        self.longest = self.longest.max(self.open().len());
        self.bounds.push(self.taps.len());
    }

    /// The number of lists.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline(always)]
    pub fn list(&self, output: usize) -> &[Tap] {
        &self.taps[self.bounds[output]..self.bounds[output + 1]]
    }

    pub fn lists(&self) -> impl Iterator<Item = &[Tap]> + Clone {
        self.bounds.windows(2).map(|bounds| &self.taps[bounds[0]..bounds[1]])
    }

    /// The length of the longest list.
    pub fn longest(&self) -> usize {
        self.longest
    }

    /// The length of the lists, if they all have the same.
    pub fn common_len(&self) -> Option<usize> {
        (self.len().checked_mul(self.longest) == Some(self.taps.len())).then_some(self.longest)
    }
}
