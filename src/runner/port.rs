//! What a model says of its inputs and outputs.

use std::fmt;
use tract_onnx::model::ParsingContext;
use tract_onnx::pb::ValueInfoProto;
use tract_onnx::pb::type_proto::Value;
use tract_onnx::tensor::translate_inference_fact;
use tract_onnx::tract_hir::infer::Factoid;
use tract_onnx::tract_hir::internal::*;

/// An input or an output of a model.
///
/// ```
/// let runner = tract_spatial::Runner::open("models/undistort.onnx")?;
/// assert_eq!(runner.inputs()[0].to_string(), "F32 [1, 3, 240, 320]");
/// # Ok::<(), tract_core::prelude::TractError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// As the file has it.
    pub name: String,
    /// `None` if the file does not say.
    pub datum_type: Option<DatumType>,
    /// `None` if the file does not even give the rank.
    pub shape: Option<Vec<Extent>>,
}

/// The length of an axis.
///
/// ```
/// use tract_spatial::{Extent, Runner};
///
/// let runner = Runner::open("models/undistort.onnx")?;
/// assert_eq!(runner.inputs()[0].shape.as_ref().map(|shape| &shape[1]), Some(&Extent::Fixed(3)));
/// # Ok::<(), tract_core::prelude::TractError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The same in every run.
    Fixed(usize),
    /// Up to each run. It has this name, or `?`.
    Free(String),
}

impl Extent {
    /// The length, if it is the same in every run.
    pub fn fixed(&self) -> Option<usize> {
        match self {
            Self::Fixed(len) => Some(*len),
            Self::Free(_) => None,
        }
    }
}

impl Port {
    /// The port of which tract knows `fact`.
    pub fn new(name: &str, fact: &InferenceFact) -> Self {
        let extent = |dim: &DimFact| match dim.concretize() {
            Some(dim) => {
                dim.to_usize().map_or_else(|_| Extent::Free(dim.to_string()), Extent::Fixed)
            }
            None => Extent::Free("?".into()),
        };
        let plain = |it| if it == DatumType::TDim { DatumType::I64 } else { it };
        Self {
            name: name.into(),
            datum_type: fact.datum_type.concretize().map(plain),
            shape: (!fact.shape.is_open()).then(|| fact.shape.dims().map(extent).collect()),
        }
    }

    pub(super) fn declared(context: &ParsingContext, info: &ValueInfoProto) -> Self {
        let tensor = info.r#type.as_ref().and_then(|it| it.value.as_ref());
        let fact = tensor
            .and_then(|Value::TensorType(it)| translate_inference_fact(context, it, true).ok());
        Self::new(&info.name, &fact.unwrap_or_default())
    }

    /// The shape, if it is the same in every run.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.as_ref()?.iter().map(Extent::fixed).collect()
    }

    /// Whether a tensor may have this shape.
    pub fn accepts(&self, shape: &[usize]) -> bool {
        let fits = |(extent, len): (&Extent, &usize)| extent.fixed().is_none_or(|it| it == *len);
        self.shape
            .as_ref()
            .is_none_or(|own| own.len() == shape.len() && own.iter().zip(shape).all(fits))
    }

    pub(super) fn check(&self, datum_type: DatumType, shape: &[usize]) -> TractResult<()> {
        ensure!(
            self.datum_type.is_none_or(|own| own == datum_type) && self.accepts(shape),
            "the input {:?} is {datum_type:?} {shape:?}, expected {self}",
            self.name
        );
        Ok(())
    }
}

/// The type and the shape.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(datum_type) = self.datum_type {
            write!(f, "{datum_type:?} ")?;
        }
        let Some(shape) = &self.shape else { return write!(f, "of any shape") };
        let text = |extent: &Extent| match extent {
            Extent::Fixed(len) => len.to_string(),
            Extent::Free(name) => name.clone(),
        };
        write!(f, "[{}]", shape.iter().map(text).collect::<Vec<_>>().join(", "))
    }
}
