//! What holds of a symbolic size at every value of its symbols. A symbol is a size, so at least 0.

use tract_core::internal::*;

pub fn same(a: &TDim, b: &TDim) -> bool {
    a == b || a.clone().expand_polynomial() == b.clone().expand_polynomial()
}

/// `a / b`, if that leaves no remainder.
pub fn quotient(a: &TDim, b: &TDim) -> Option<TDim> {
    let (quotient, denominator) = a.maybe_div(b).ok()?;
    (denominator == 1 && same(&(quotient.clone() * b), a)).then_some(quotient)
}

/// Whether `a <= b`. False also means that there is no proof.
pub fn at_most(a: &TDim, b: &TDim) -> bool {
    let gap = b.clone() - a;
    is_nonnegative(&gap) || is_nonnegative(&gap.expand_polynomial())
}

fn is_nonnegative(dim: &TDim) -> bool {
    match dim {
        TDim::Val(value) => *value >= 0,
        TDim::Sym(_) | TDim::Ge(..) | TDim::Eq(..) => true,
        TDim::MulInt(factor, inner) => *factor >= 0 && is_nonnegative(inner),
        TDim::Div(inner, _) => is_nonnegative(inner),
        TDim::Max(terms) => terms.iter().any(is_nonnegative),
        TDim::Mul(terms) | TDim::Min(terms) | TDim::Broadcast(terms) => {
            terms.iter().all(is_nonnegative)
        }
        TDim::Add(terms) => terms.iter().all(is_nonnegative),
    }
}
