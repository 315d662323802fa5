//! The guard against dividing by zero in a perspective map, as kornia writes it:
//!
//! ```text
//! divisor = where(z != 0, z, 1)
//! point = where(z != 0, xy / divisor, xy)
//! ```
//!
//! The first `where` becomes one operation. The second changes nothing, and goes.

use super::{Tracer, broadcast_of, preceded, rearrangement};
use crate::algebra::view::Change;
use crate::ops::pattern::is_binary;
use crate::spec::formula::{Arithmetic, Formula, Unary};
use tract_core::internal::*;
use tract_core::ops::element_wise::ElementWiseOp;
use tract_core::ops::logic::{CompEq, CompNE, Not};

/// A comparison of `subject` with 0.
struct ZeroTest {
    subject: Formula,
    holds_at_zero: bool,
}

impl Tracer<'_> {
    /// `node` is a `where`, and `changes` starts with a broadcast to its shape.
    pub(super) fn guard(&mut self, node: &TypedNode, changes: &[Change]) -> Option<Formula> {
        let ZeroTest { subject, holds_at_zero } = self.zero_test(node.inputs[0], changes)?;
        let usual = self.follow(node.inputs[if holds_at_zero { 2 } else { 1 }], changes)?;
        let at_zero = self.follow(node.inputs[if holds_at_zero { 1 } else { 2 }], changes)?;
        let is_divisor = usual == subject && at_zero == Formula::constant(1.0);
        let divisor = Formula::Unary(Unary::ZeroToOne, subject.into());
        if is_divisor {
            return Some(divisor);
        }
        (given_one(&usual, &divisor) == given_one(&at_zero, &divisor)).then_some(usual)
    }

    fn zero_test(&mut self, outlet: OutletId, changes: &[Change]) -> Option<ZeroTest> {
        self.fuel = self.fuel.checked_sub(1)?;
        let node = self.model.node(outlet.node);
        if let Some(change) = rearrangement(self.model, node) {
            return self.zero_test(node.inputs[0], &preceded(change, changes));
        }
        if node.op_as::<ElementWiseOp>().is_some_and(|op| op.0.is::<Not>()) {
            let test = self.zero_test(node.inputs[0], changes)?;
            return Some(ZeroTest { holds_at_zero: !test.holds_at_zero, ..test });
        }
        let holds_at_zero = is_binary::<CompEq>(node);
        (holds_at_zero || is_binary::<CompNE>(node)).then_some(())?;
        let changes = preceded(broadcast_of(node), changes);
        let left = self.follow(node.inputs[0], &changes)?;
        let right = self.follow(node.inputs[1], &changes)?;
        let zero = Formula::constant(0.0);
        let subject = if right == zero { left } else { (left == zero).then_some(right)? };
        Some(ZeroTest { subject, holds_at_zero })
    }
}

/// What is left of a formula where `divisor` is 1.
fn given_one(formula: &Formula, divisor: &Formula) -> Formula {
    let one = Formula::constant(1.0);
    match formula {
        _ if formula == divisor => one,
        Formula::Binary(op, sides) => {
            match (op, sides.each_ref().map(|side| given_one(side, divisor))) {
                (Arithmetic::Mul | Arithmetic::Div, [left, right]) if right == one => left,
                (Arithmetic::Mul, [left, right]) if left == one => right,
                (_, [left, right]) => Formula::binary(*op, left, right),
            }
        }
        _ => formula.clone(),
    }
}
