//! Inputs that hold a shape.

use crate::spec::PerAxis;
use crate::spec::limits::MAX_SPATIAL_AXES;
use tract_core::internal::*;

/// Stands in for the spatial extents in a shape that is only known at run time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Extents(pub Vec<TDim>);

impl Extents {
    pub fn fresh(symbols: &SymbolScope, axes: usize) -> Self {
        Self(
            (0..axes.min(MAX_SPATIAL_AXES))
                .map(|_| symbols.new_with_prefix("extent").into())
                .collect(),
        )
    }

    /// What is known of the shape before a run. `leading` is the batch and the channels.
    pub fn shape(
        &self,
        fact: &TypedFact,
        name: &str,
        leading: [TDim; 2],
    ) -> TractResult<PerAxis<TDim>> {
        if let Some(shape) = &fact.konst {
            return dims(shape, name, &SymbolValues::default());
        }
        ensure!(
            !self.0.is_empty(),
            "{name} is not a constant, expected an op built with `with_dynamic_shape`"
        );
        Ok(leading.into_iter().chain(self.0.iter().cloned()).collect())
    }
}

pub fn dims(shape: &Tensor, name: &str, symbols: &SymbolValues) -> TractResult<PerAxis<TDim>> {
    ensure!(shape.rank() == 1, "{name} has shape {:?}, expected a list", shape.shape());
    let plain = shape.try_as_plain_ram()?;
    Ok(match shape.datum_type() {
        DatumType::I64 => plain.as_slice::<i64>()?.iter().copied().map(TDim::Val).collect(),
        DatumType::TDim => plain.as_slice::<TDim>()?.iter().map(|dim| dim.eval(symbols)).collect(),
        other => bail!("{name} has type {other:?}, expected i64"),
    })
}

pub fn symbolic(shape: &[usize]) -> PerAxis<TDim> {
    shape.iter().map(ToDim::to_dim).collect()
}

pub fn concrete(shape: &[TDim]) -> TractResult<PerAxis<usize>> {
    shape.iter().map(|dim| crate::spec::limits::length(dim, &SymbolValues::default())).collect()
}

/// The elements of a small input that the host has to read, wherever it is.
pub fn host_values<T: Datum>(input: &Tensor) -> TractResult<Vec<T>> {
    input.try_as_plain_ram()?;
    Ok(input.deep_clone().cast_to::<T>()?.try_as_plain_ram()?.as_slice()?.to_vec())
}
