//! Turns a formula into passes, and computes ahead the parts of it that repeat.

use super::linear::{Columns, Linear, Ratio, Scalar, Source};
use super::node::{FormulaNode, apply, combine};
use super::reader::Reader;
use super::runs::{Varies, choose_width};
use crate::simd::Storable;
use crate::simd::prelude::*;
use crate::spec::formula::{Arithmetic, BoundOperand, Formula, Unary};
use smallvec::SmallVec;
use tract_core::prelude::TractResult;

pub struct Compiler<'a, R> {
    level: Level,
    /// Points in a run.
    pub width: usize,
    runs: usize,
    operands: SmallVec<[(Reader<'a, R>, Varies); 10]>,
}

impl<'a, R: Storable> Compiler<'a, R> {
    pub fn new(level: Level, operands: &'a [BoundOperand<'a>]) -> TractResult<Self> {
        let width = choose_width(operands);
        let runs = operands.first().map_or(0, |operand| operand.walk.len() / width);
        let mut compiler = Self { level, width, runs, operands: SmallVec::new() };
        for operand in operands {
            compiler.operands.push((Reader::new(operand)?, Varies::of(&operand.walk, width)));
        }
        Ok(compiler)
    }

    pub fn node(&self, formula: &Formula) -> FormulaNode<'a, R> {
        match formula {
            // A stored grid has nothing else, and should not pay for the search.
            Formula::Operand(index) => FormulaNode::Read(self.operands[*index].0),
            _ => self.linear(formula).into_node(),
        }
    }

    fn linear(&self, formula: &Formula) -> Linear<'a, R> {
        let node = match (self.varies(formula), formula) {
            (Varies::ByColumn, _) => {
                let columns = self.table(formula, Varies::ByColumn, self.width);
                return Linear::of(Source::Columns(Columns::new(&columns)));
            }
            (Varies::Never | Varies::ByRun, _) | (_, Formula::Constant(_)) => {
                FormulaNode::Repeat(self.scalar(formula))
            }
            (_, Formula::Operand(_)) => self.node(formula),
            (_, Formula::Unary(op, inner)) => FormulaNode::Unary(*op, self.node(inner).into()),
            (_, Formula::Binary(op, sides)) => return self.binary(*op, &sides[0], &sides[1]),
        };
        Linear::of(Source::Computed(node))
    }

    fn binary(&self, op: Arithmetic, left: &Formula, right: &Formula) -> Linear<'a, R> {
        use Arithmetic::{Add, Mul, Sub};
        match op {
            Sub => {
                let negated = Formula::binary(Mul, right.clone(), Formula::constant(-1.0));
                self.binary(Add, left, &negated)
            }
            Add | Mul if self.is_scalar(left) && !self.is_scalar(right) => {
                self.binary(op, right, left)
            }
            Add if self.is_scalar(right) => self.linear(left).plus(self.scalar(right)),
            Mul if self.is_scalar(right) => self.linear(left).times(self.scalar(right)),
            Add => self.linear(left).sum(self.linear(right)),
            _ => {
                let node = match self.quotient(op, left, right) {
                    Some((numerator, divisor)) => {
                        FormulaNode::Ratio(self.ratio(numerator, None, divisor).into())
                    }
                    None => FormulaNode::Binary(op, [self.node(left), self.node(right)].into()),
                };
                Linear::of(Source::Computed(node))
            }
        }
    }

    /// The first two formulas in one pass, if they share a divisor, as a perspective grid's do.
    pub fn pair(&self, formulas: &[Formula]) -> Option<Ratio<'a, R>> {
        let [Formula::Binary(op, x), Formula::Binary(other_op, y), ..] = formulas else {
            return None;
        };
        let (first, divisor) = self.quotient(*op, &x[0], &x[1])?;
        let (second, other_divisor) = self.quotient(*other_op, &y[0], &y[1])?;
        (divisor == other_divisor).then(|| self.ratio(first, Some(second), divisor))
    }

    /// The numerator and the divisor, if this multiplies by a reciprocal that each point needs.
    fn quotient<'f>(
        &self,
        op: Arithmetic,
        left: &'f Formula,
        right: &'f Formula,
    ) -> Option<(&'f Formula, &'f Formula)> {
        (op == Arithmetic::Mul).then_some(())?;
        [(left, right), (right, left)]
            .into_iter()
            .filter_map(|(numerator, factor)| Some((numerator, factor.reciprocal_of()?)))
            .find(|(_, divisor)| self.varies(divisor) == Varies::ByPoint)
    }

    fn ratio(&self, first: &Formula, second: Option<&Formula>, divisor: &Formula) -> Ratio<'a, R> {
        let (divisor, zero_to_one) = match divisor {
            Formula::Unary(Unary::ZeroToOne, inner) => (&**inner, true),
            _ => (divisor, false),
        };
        let second = second.map(|second| self.linear(second));
        Ratio::new(self.linear(first), second, self.linear(divisor), zero_to_one)
    }

    fn varies(&self, formula: &Formula) -> Varies {
        match formula {
            Formula::Constant(_) => Varies::Never,
            Formula::Operand(index) => self.operands[*index].1,
            Formula::Unary(_, inner) => self.varies(inner),
            Formula::Binary(_, sides) => self.varies(&sides[0]) | self.varies(&sides[1]),
        }
    }

    fn is_scalar(&self, formula: &Formula) -> bool {
        matches!(self.varies(formula), Varies::Never | Varies::ByRun)
    }

    fn scalar(&self, formula: &Formula) -> Scalar<R> {
        match self.varies(formula) {
            Varies::Never => {
                let mut values = [R::of(0.0); 2 * MAX_LANES];
                self.tabulate(formula, Varies::Never, 1, &mut values);
                Scalar::Same(values[0])
            }
            _ => Scalar::ByRun(self.table(formula, Varies::ByRun, self.runs)),
        }
    }

    fn table(&self, formula: &Formula, varies: Varies, len: usize) -> Vec<R> {
        // Zeros would come from calloc, which is slow for small sizes.
        let mut values = vec![R::of(1.0); len.next_multiple_of(MAX_LANES) + MAX_LANES];
        self.tabulate(formula, varies, len, &mut values);
        values
    }

    /// Computes the first `len` runs or columns. `values` is whole vectors, of which one is spare.
    fn tabulate(&self, formula: &Formula, varies: Varies, len: usize, values: &mut [R]) {
        match formula {
            Formula::Constant(bits) => values.fill(R::of(f32::from_bits(*bits).into())),
            Formula::Operand(index) => {
                let (reader, own) = self.operands[*index];
                let whole = &reader.operand.walk;
                let parts = (own != Varies::Never).then(|| whole.split(self.width)).flatten();
                let walk = match (varies, &parts) {
                    (Varies::ByRun, Some([runs, _])) => runs,
                    (Varies::ByColumn, Some([_, columns])) => columns,
                    _ => whole,
                };
                reader.read(self.level, walk, 0..len, values);
            }
            Formula::Unary(op, inner) => {
                self.tabulate(inner, varies, len, values);
                apply(self.level, *op, values);
            }
            Formula::Binary(op, sides) => {
                self.tabulate(&sides[0], varies, len, values);
                combine(self.level, *op, values, &self.table(&sides[1], varies, len));
            }
        }
    }
}
