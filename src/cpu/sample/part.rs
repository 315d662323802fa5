//! The share of an output that one task writes.

use crate::simd::RowsMut;
use tract_core::ndarray::{ArrayViewMut3, Axis};

/// A box of the output, as `[items, channels, bytes]`. A channel-last output has one "channel".
pub struct OutputSlice<'a> {
    /// The first item, channel and point.
    pub origin: [usize; 3],
    pub output: ArrayViewMut3<'a, u8>,
}

impl<'a> OutputSlice<'a> {
    /// One line per channel of an item.
    #[inline(always)]
    pub fn lines(&mut self, item: usize) -> RowsMut<'_, u8> {
        RowsMut::of(self.output.index_axis_mut(Axis(0), item))
    }

    /// Cuts along `axis` every `step` positions, each of which is `size` long in the view.
    pub fn cut(
        self,
        axis: usize,
        step: usize,
        size: usize,
    ) -> impl Iterator<Item = OutputSlice<'a>> {
        let mut rest = Some(self);
        std::iter::from_fn(move || {
            let OutputSlice { origin, output } = rest.take()?;
            if output.len_of(Axis(axis)) <= step * size {
                return Some(OutputSlice { origin, output });
            }
            let (head, tail) = output.split_at(Axis(axis), step * size);
            let mut next = origin;
            next[axis] += step;
            rest = Some(OutputSlice { origin: next, output: tail });
            Some(OutputSlice { origin, output: head })
        })
    }
}
