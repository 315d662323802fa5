//! The move of one axis, as a transpose of matrices.

use super::PerAxis;

/// Takes `[outer, rows, columns, inner]` to `[outer, columns, rows, inner]`.
#[derive(Clone, Copy, Debug)]
pub struct Swap {
    pub rows: usize,
    pub columns: usize,
    pub inner: usize,
}

impl Swap {
    /// The swap that moves axis `from` to `to`, and the shape that it gives.
    pub fn of_move(shape: &[usize], from: usize, to: usize) -> (Self, PerAxis<usize>) {
        let split = if from < to { from + 1 } else { from };
        let end = from.max(to) + 1;
        let swap = Self {
            rows: shape[from.min(to)..split].iter().product(),
            columns: shape[split..end].iter().product(),
            inner: shape[end..].iter().product(),
        };
        let mut shape = PerAxis::from(shape);
        let moved = shape.remove(from);
        shape.insert(to, moved);
        (swap, shape)
    }
}
