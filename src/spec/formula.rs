//! Values that are computed point by point instead of being stored.
//!
//! A formula repeats the arithmetic of the graph that it replaces, in the same order, so that it
//! rounds the same way.

use super::element::Elements;
use super::limits::MAX_SPATIAL_AXES;
use super::quantizer::Quantizer;
use super::strided_index::StridedIndex;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
}

impl Arithmetic {
    pub const ALL: [Self; 4] = [Self::Add, Self::Sub, Self::Mul, Self::Div];

    pub fn symbol(self) -> &'static str {
        ["+", "-", "*", "/"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Quantizes and dequantizes.
    Quantize(Quantizer),
    /// Replaces 0 with 1, which makes a divisor safe.
    ZeroToOne,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Formula {
    /// The bits of an f32.
    Constant(u32),
    /// An index into the operands.
    Operand(usize),
    Binary(Arithmetic, Box<[Formula; 2]>),
    Unary(Unary, Box<Formula>),
}

impl Formula {
    pub fn binary(op: Arithmetic, left: Self, right: Self) -> Self {
        Self::Binary(op, Box::new([left, right]))
    }

    pub fn constant(value: f32) -> Self {
        Self::Constant(value.to_bits())
    }

    /// The divisor, if this is 1 over something.
    pub fn reciprocal_of(&self) -> Option<&Self> {
        match self {
            Self::Binary(Arithmetic::Div, sides) if sides[0] == Self::constant(1.0) => {
                Some(&sides[1])
            }
            _ => None,
        }
    }
}

/// What an operand reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandSource<T> {
    Tensor(T),
    /// The normalized coordinates of an axis's pixels, which need no memory.
    Lattice {
        align_corners: bool,
    },
}

#[derive(Clone, Debug)]
pub struct BoundOperand<'a> {
    pub source: OperandSource<Elements<'a>>,
    /// Has one position per point, and stays inside the source.
    pub walk: StridedIndex,
}

impl BoundOperand<'_> {
    /// For a lattice: pixel `i` is at `(2 * i - shift) / span`. Returns `(shift, span)`.
    pub fn lattice(&self, align_corners: bool) -> (usize, usize) {
        let len = self.walk.end().max(1);
        (len - 1, (len - usize::from(align_corners)).max(1))
    }
}

/// Formulas with the data that they read.
#[derive(Clone, Debug)]
pub struct BoundGridExpr<'a> {
    pub formulas: &'a [Formula],
    pub operands: SmallVec<[BoundOperand<'a>; 10]>,
}

static STORED: [Formula; MAX_SPATIAL_AXES] = {
    use Formula::Operand as At;
    [At(0), At(1), At(2), At(3), At(4), At(5), At(6), At(7)]
};

impl<'a> BoundGridExpr<'a> {
    /// A grid as ONNX stores it: `axes` coordinates side by side for each point.
    pub fn stored(grid: Elements<'a>, axes: usize) -> Self {
        let operand = |axis| BoundOperand {
            source: OperandSource::Tensor(grid),
            walk: StridedIndex::line(axis, grid.len() / axes, axes),
        };
        Self { formulas: &STORED[..axes], operands: (0..axes).map(operand).collect() }
    }

    /// The tensor, if this is no more than a stored grid.
    pub fn stored_grid(&self) -> Option<Elements<'a>> {
        let (OperandSource::Tensor(grid), axes) =
            (self.operands.first()?.source, self.formulas.len())
        else {
            return None;
        };
        let in_place = |(axis, operand): (usize, &BoundOperand)| {
            matches!(operand.source, OperandSource::Tensor(data) if std::ptr::eq(data.tensor, grid.tensor))
                && operand.walk == StridedIndex::line(axis, grid.len() / axes, axes)
        };
        (STORED.get(..axes) == Some(self.formulas)
            && self.operands.iter().enumerate().all(in_place))
        .then_some(grid)
    }

    pub fn fits_f32(&self) -> bool {
        self.operands.iter().all(|operand| match operand.source {
            OperandSource::Tensor(data) => data.element.fits_f32(),
            OperandSource::Lattice { .. } => operand.walk.end() < 1 << 23,
        })
    }
}
