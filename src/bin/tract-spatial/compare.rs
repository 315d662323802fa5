//! Compares an output with the expected one.

use clap::Args;
use tract_core::internal::*;

#[derive(Args)]
pub struct Tolerance {
    /// Absolute and relative tolerance for floats, at least 2e-3 for 16-bit ones. Integers are exact.
    #[arg(long, default_value_t = 1e-3)]
    tolerance: f64,
    /// Uses the tolerances of a single operator: 1e-9 for f64, 1e-5 for f32 and 2e-3 for 16-bit floats.
    #[arg(long, conflicts_with = "tolerance")]
    strict: bool,
    /// The fraction of an output's elements that may differ, as when rounding flips near-tied indices.
    #[arg(long, default_value_t = 0.0, value_name = "FRACTION")]
    mismatch_budget: f64,
}

/// The absolute differences between floats and their expected values, where both are finite.
#[derive(Clone, Copy, Default)]
pub struct Errors {
    largest: f64,
    sum: f64,
    count: usize,
}

impl Errors {
    fn of(got: &Tensor, expected: &Tensor) -> TractResult<Self> {
        let [got, expected] =
            [got, expected].map(|it| it.cast_to::<f64>()?.into_owned().into_plain_array::<f64>());
        let differences = got?.into_iter().zip(expected?).map(|(a, b)| (a - b).abs());
        let one = |error| Self { largest: error, sum: error, count: 1 };
        Ok(differences.filter(|error| error.is_finite()).map(one).fold(Self::default(), Self::and))
    }

    fn and(self, other: Self) -> Self {
        Self {
            largest: self.largest.max(other.largest),
            sum: self.sum + other.sum,
            count: self.count + other.count,
        }
    }
}

impl std::fmt::Display for Errors {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mean = self.sum / self.count.max(1) as f64;
        write!(f, "the largest error is {:.2e}, and the mean {mean:.2e}", self.largest)
    }
}

impl Tolerance {
    fn of(&self, datum_type: DatumType) -> f64 {
        match (datum_type.size_of(), self.strict) {
            (8, true) => 1e-9,
            (4, true) => 1e-5,
            (2, _) => self.tolerance.max(2e-3),
            _ => self.tolerance,
        }
    }

    /// Also adds to the `errors` of all outputs.
    pub fn compare(&self, got: &Tensor, expected: &Tensor, errors: &mut Errors) -> TractResult<()> {
        let got = &*crate::files::with_plain_integers(got)?;
        let datum_type = expected.datum_type();
        ensure!(
            got.datum_type() == datum_type,
            "has type {:?}, expected {datum_type:?}",
            got.datum_type()
        );
        ensure!(
            got.shape() == expected.shape(),
            "has shape {:?}, expected {:?}",
            got.shape(),
            expected.shape()
        );
        if datum_type.is_float() {
            let tolerance = self.of(datum_type);
            let own = Errors::of(got, expected)?;
            *errors = errors.and(own);
            let verdict = self.count::<f64>(got, expected, |&a, &b| {
                a == b
                    || (a.is_nan() && b.is_nan())
                    || (b.is_finite() && (a - b).abs() <= tolerance * (1.0 + b.abs()))
            });
            verdict.map_err(|error| format_err!("{error}; {own}"))
        } else if datum_type == DatumType::String {
            self.count::<String>(got, expected, PartialEq::eq)
        } else {
            self.count::<i64>(got, expected, PartialEq::eq)
        }
    }

    fn count<T: Datum>(
        &self,
        got: &Tensor,
        expected: &Tensor,
        agree: impl Fn(&T, &T) -> bool,
    ) -> TractResult<()> {
        let got = got.cast_to::<T>()?;
        let expected = expected.cast_to::<T>()?;
        let got = got.try_as_plain_ram()?.as_slice::<T>()?;
        let expected = expected.try_as_plain_ram()?.as_slice::<T>()?;
        let mut wrong = (0..got.len()).filter(|&at| !agree(&got[at], &expected[at]));
        let Some(first) = wrong.next() else { return Ok(()) };
        let count = 1 + wrong.count();
        ensure!(
            count as f64 <= self.mismatch_budget * got.len() as f64,
            "differs in {count} of {} elements; element {first} is {}, expected {}",
            got.len(),
            got[first],
            expected[first]
        );
        Ok(())
    }
}
