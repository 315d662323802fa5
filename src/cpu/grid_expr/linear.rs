//! One pass for the additions and multiplications that grids are mostly made of:
//!
//! ```text
//! (first * factor + second * factor + shift) * gain + bias
//! ```
//!
//! All but `first` and `second` are the same along a run. An unused factor is 1 and an unused
//! summand is -0, as these change no float, not even the sign of a zero.

use super::node::{FormulaNode, Pass};
use super::runs::{RunPart, parts};
use crate::cpu::scratch::{CACHE_LINE, Row};
use crate::simd::Storable;
use crate::simd::prelude::*;
use std::slice::{ChunksExact, ChunksExactMut};

/// A value that is the same along a run.
pub enum Scalar<R> {
    Same(R),
    ByRun(Vec<R>),
}

impl<R: Real> Scalar<R> {
    #[inline(always)]
    pub fn at(&self, run: usize) -> R {
        match self {
            Self::Same(value) => *value,
            Self::ByRun(values) => values[run],
        }
    }
}

/// Values that are the same for every run. A spare vector follows the last column.
pub struct Columns<R> {
    values: Vec<R>,
    /// The first column starts a cache line, so that no load has to read two.
    first: usize,
}

impl<R: Real> Columns<R> {
    pub fn new(columns: &[R]) -> Self {
        let mut values = Vec::<R>::with_capacity(CACHE_LINE + columns.len());
        let first = values.as_ptr().align_offset(CACHE_LINE).min(CACHE_LINE);
        values.resize(first, R::of(0.0));
        values.extend_from_slice(columns);
        Self { values, first }
    }
}

/// Values that change along a run.
pub enum Source<'a, R> {
    Columns(Columns<R>),
    Computed(FormulaNode<'a, R>),
}

struct Term<'a, R> {
    source: Source<'a, R>,
    factor: Option<Scalar<R>>,
}

pub struct Linear<'a, R> {
    first: Term<'a, R>,
    second: Option<Term<'a, R>>,
    shift: Option<Scalar<R>>,
    gain: Option<Scalar<R>>,
    bias: Option<Scalar<R>>,
}

/// An operation goes into a free place after those that are taken, or else starts another pass.
impl<'a, R: Storable> Linear<'a, R> {
    pub fn of(source: Source<'a, R>) -> Self {
        let first = Term { source, factor: None };
        Self { first, second: None, shift: None, gain: None, bias: None }
    }

    pub fn times(mut self, scalar: Scalar<R>) -> Self {
        if self.is_term() && self.first.factor.is_none() {
            self.first.factor = Some(scalar);
        } else if self.gain.is_none() && self.bias.is_none() {
            self.gain = Some(scalar);
        } else {
            return self.into_next_pass().times(scalar);
        }
        self
    }

    pub fn plus(mut self, scalar: Scalar<R>) -> Self {
        if self.ends_with_terms() {
            self.shift = Some(scalar);
        } else if self.bias.is_none() {
            self.bias = Some(scalar);
        } else {
            return self.into_next_pass().plus(scalar);
        }
        self
    }

    pub fn sum(self, other: Self) -> Self {
        let term = |side: Self| if side.is_term() { side } else { side.into_next_pass() };
        Self { second: Some(term(other).first), ..term(self) }
    }

    pub fn into_node(self) -> FormulaNode<'a, R> {
        let is_term = self.is_term();
        match self.first {
            Term { source: Source::Computed(node), factor: None } if is_term => node,
            _ => FormulaNode::Linear(self.into()),
        }
    }

    fn into_next_pass(self) -> Self {
        Self::of(Source::Computed(self.into_node()))
    }

    fn ends_with_terms(&self) -> bool {
        self.shift.is_none() && self.gain.is_none() && self.bias.is_none()
    }

    fn is_term(&self) -> bool {
        self.second.is_none() && self.ends_with_terms()
    }
}

impl<R: Storable> Linear<'_, R> {
    pub fn rows(&self) -> usize {
        1 + rows([&self.first].into_iter().chain(&self.second))
    }

    pub fn compute(&self, pass: &Pass, rows: &mut [Row<R>]) {
        let (output, sources) = rows.split_at_mut(1);
        self.first.prepare(pass, sources);
        match &self.second {
            // Under one affine matrix, all products are in tables.
            None if self.first.factor.is_none() && self.gain.is_none() => {
                dispatch!(pass.level, simd => self.fill_sums(simd, pass, &sources[0], &mut output[0]))
            }
            None => {
                dispatch!(pass.level, simd => self.fill(simd, pass, None, sources, &mut output[0]))
            }
            Some(second) => {
                second.prepare(pass, &mut sources[1..]);
                dispatch!(pass.level, simd => self.fill(simd, pass, Some(second), sources, &mut output[0]));
            }
        }
    }

    /// `second` is that of `self`. The caller knows whether there is one, so the loop does not ask.
    #[inline(always)]
    fn fill<S: Simd>(
        &self,
        simd: S,
        pass: &Pass,
        second: Option<&Term<R>>,
        sources: &[Row<R>],
        output: &mut Row<R>,
    ) {
        for part in parts(&pass.points, pass.width) {
            let numbers = self.numbers(part.run);
            let second_factor = second.map(|term| or(&term.factor, part.run, 1.0));
            let firsts = self.first.vectors::<S>(part, &sources[0]);
            let seconds =
                second.map_or(firsts.clone(), |term| term.vectors::<S>(part, &sources[1]));
            for ((output, first), second) in
                vectors_mut::<R, S>(part, output).zip(firsts).zip(seconds)
            {
                let mut sum = R::read(simd, first, 0) * numbers.factor;
                if let Some(factor) = second_factor {
                    sum += R::read(simd, second, 0) * factor;
                }
                R::write::<S>((sum + numbers.shift) * numbers.gain + numbers.bias, output, 0);
            }
        }
    }

    /// As `fill`, if there is no second term and nothing to multiply.
    #[inline(always)]
    fn fill_sums<S: Simd>(&self, simd: S, pass: &Pass, source: &Row<R>, output: &mut Row<R>) {
        for part in parts(&pass.points, pass.width) {
            let Numbers { shift, bias, .. } = self.numbers(part.run);
            let firsts = self.first.vectors::<S>(part, source);
            for (output, first) in vectors_mut::<R, S>(part, output).zip(firsts) {
                R::write::<S>(R::read(simd, first, 0) + shift + bias, output, 0);
            }
        }
    }

    /// The vectors of a part, if there is no second term and no gain.
    #[inline(always)]
    fn simple_values<'v, S: Simd>(
        &'v self,
        simd: S,
        part: RunPart,
        row: &'v Row<R>,
    ) -> impl Iterator<Item = R::Vector<S>> {
        let Numbers { factor, shift, bias, .. } = self.numbers(part.run);
        self.first.vectors::<S>(part, row).map(
            #[inline(always)]
            move |values| R::read(simd, values, 0) * factor + shift + bias,
        )
    }

    #[inline(always)]
    fn numbers(&self, run: usize) -> Numbers<R> {
        Numbers {
            factor: or(&self.first.factor, run, 1.0),
            shift: or(&self.shift, run, -0.0),
            gain: or(&self.gain, run, 1.0),
            bias: or(&self.bias, run, -0.0),
        }
    }
}

/// `numerator * (1 / divisor)`, which is how tract divides, for one numerator or two. The other
/// operations hide behind the division.
pub struct Ratio<'a, R> {
    /// None of these has a second term or a gain, which would no longer hide.
    divisor: Linear<'a, R>,
    first: Linear<'a, R>,
    second: Option<Linear<'a, R>>,
    /// A divisor that equals this counts as 1. Nothing equals NaN.
    avoided: R,
}

impl<'a, R: Storable> Ratio<'a, R> {
    pub fn new(
        first: Linear<'a, R>,
        second: Option<Linear<'a, R>>,
        divisor: Linear<'a, R>,
        zero_to_one: bool,
    ) -> Self {
        let simple = |part: Linear<'a, R>| match (&part.second, &part.gain) {
            (None, None) => part,
            _ => part.into_next_pass(),
        };
        Self {
            divisor: simple(divisor),
            first: simple(first),
            second: second.map(simple),
            avoided: R::of(if zero_to_one { 0.0 } else { f64::NAN }),
        }
    }

    fn outputs(&self) -> usize {
        1 + usize::from(self.second.is_some())
    }

    fn terms(&self) -> impl Iterator<Item = &Term<'a, R>> {
        [&self.divisor, &self.first].into_iter().chain(&self.second).map(|part| &part.first)
    }

    pub fn rows(&self) -> usize {
        self.outputs() + rows(self.terms())
    }

    /// Leaves a row for each numerator at the start of `rows`.
    pub fn compute(&self, pass: &Pass, rows: &mut [Row<R>]) {
        let (outputs, sources) = rows.split_at_mut(self.outputs());
        for (row, term) in self.terms().enumerate() {
            term.prepare(pass, &mut sources[row..]);
        }
        dispatch!(pass.level, simd => self.fill(simd, pass, sources, outputs));
    }

    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, pass: &Pass, sources: &[Row<R>], outputs: &mut [Row<R>]) {
        let one = R::splat(simd, 1.0);
        let avoided = self.avoided;
        let (output, further) = outputs.split_at_mut(1);
        for part in parts(&pass.points, pass.width) {
            let divisors = self.divisor.simple_values(simd, part, &sources[0]);
            let reciprocals = divisors.map(
                #[inline(always)]
                |divisor| one / divisor.simd_eq(avoided).select(one, divisor),
            );
            let firsts = self.first.simple_values(simd, part, &sources[1]);
            let vectors = vectors_mut::<R, S>(part, &mut output[0]).zip(firsts).zip(reciprocals);
            let Some(second) = &self.second else {
                for ((output, first), reciprocal) in vectors {
                    R::write::<S>(first * reciprocal, output, 0);
                }
                continue;
            };
            let seconds = second.simple_values(simd, part, &sources[2]);
            let seconds = vectors_mut::<R, S>(part, &mut further[0]).zip(seconds);
            for (((output, first), reciprocal), (further, second)) in vectors.zip(seconds) {
                R::write::<S>(first * reciprocal, output, 0);
                R::write::<S>(second * reciprocal, further, 0);
            }
        }
    }
}

/// The scalars of one run.
struct Numbers<R> {
    factor: R,
    shift: R,
    gain: R,
    bias: R,
}

#[inline(always)]
fn or<R: Real>(scalar: &Option<Scalar<R>>, run: usize, unused: f64) -> R {
    scalar.as_ref().map_or(R::of(unused), |scalar| scalar.at(run))
}

impl<R: Storable> Term<'_, R> {
    fn rows(&self) -> usize {
        match &self.source {
            Source::Columns(_) => 1,
            Source::Computed(node) => node.rows(),
        }
    }

    #[inline(always)]
    fn prepare(&self, pass: &Pass, rows: &mut [Row<R>]) {
        if let Source::Computed(node) = &self.source {
            node.compute(pass, rows);
        }
    }

    /// `row` is the one that `prepare` has filled.
    #[inline(always)]
    fn vectors<'v, S: Simd>(&'v self, part: RunPart, row: &'v Row<R>) -> ChunksExact<'v, R> {
        let values = match &self.source {
            Source::Columns(columns) => &columns.values[columns.first + part.column..],
            Source::Computed(_) => &row[part.start..],
        };
        values[..part.len.next_multiple_of(lanes::<R, S>())].chunks_exact(lanes::<R, S>())
    }
}

/// The last vector of a part reaches into the next part, which is written after it.
#[inline(always)]
fn vectors_mut<R: Real, S: Simd>(part: RunPart, row: &mut Row<R>) -> ChunksExactMut<'_, R> {
    let lanes = lanes::<R, S>();
    row[part.start..][..part.len.next_multiple_of(lanes)].chunks_exact_mut(lanes)
}

/// Each term leaves its values in a row of its own, and may use the rows after that.
fn rows<'t, R: Storable>(terms: impl Iterator<Item = &'t Term<'t, R>>) -> usize {
    terms.enumerate().map(|(row, term)| row + term.rows()).max().unwrap_or(0)
}
