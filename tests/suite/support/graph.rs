//! Builds small ONNX graphs.

use std::sync::LazyLock;
use tract_onnx::Onnx;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::*;
use tract_onnx::prelude::*;
use tract_spatial::{Runner, RunnerOptions, WithSpatial};

static LOADER: LazyLock<Onnx> = LazyLock::new(|| onnx().with_spatial());

#[derive(Clone, Copy)]
pub enum Attribute<'a> {
    Int(i64),
    Float(f32),
    Ints(&'a [i64]),
    Text(&'a str),
    Graph(&'a GraphProto),
}
pub use Attribute::*;

#[derive(Clone, Default)]
pub struct Net {
    pub graph: GraphProto,
    pub inputs: Vec<Tensor>,
    /// 20 by default.
    pub opset: Option<i64>,
}

pub fn element_type(datum_type: DatumType) -> i32 {
    (1..=16)
        .find(|&code| {
            DataType::try_from(code)
                .is_ok_and(|it| DatumType::try_from(it).is_ok_and(|it| it == datum_type))
        })
        .unwrap()
}

pub fn tensor_proto(name: &str, value: &Tensor) -> TensorProto {
    TensorProto {
        name: name.into(),
        data_type: element_type(value.datum_type()),
        dims: value.shape().iter().map(|&len| len as i64).collect(),
        raw_data: value.as_bytes().to_vec(),
        ..TensorProto::default()
    }
}

pub fn value_info(name: &str, datum_type: DatumType, shape: &[usize]) -> ValueInfoProto {
    let dim = |&len: &usize| tensor_shape_proto::Dimension {
        value: Some(tensor_shape_proto::dimension::Value::DimValue(len as i64)),
        ..Default::default()
    };
    let shape = Some(TensorShapeProto { dim: shape.iter().map(dim).collect() });
    let tensor = type_proto::Tensor { elem_type: element_type(datum_type), shape };
    let value = Some(type_proto::Value::TensorType(tensor));
    let r#type = Some(TypeProto { value, ..Default::default() });
    ValueInfoProto { name: name.into(), r#type, ..Default::default() }
}

impl Net {
    pub fn input(mut self, name: &str, value: Tensor) -> Self {
        self.graph.input.push(value_info(name, value.datum_type(), value.shape()));
        self.inputs.push(value);
        self
    }

    /// Names axes of the last input.
    pub fn symbolic(mut self, symbols: &[Option<&str>]) -> Self {
        let declared =
            self.graph.input.last_mut().and_then(|it| it.r#type.as_mut()?.value.as_mut());
        let type_proto::Value::TensorType(tensor) = declared.unwrap();
        for (dim, symbol) in tensor.shape.as_mut().unwrap().dim.iter_mut().zip(symbols) {
            if let Some(symbol) = symbol {
                dim.value = Some(tensor_shape_proto::dimension::Value::DimParam((*symbol).into()));
            }
        }
        self
    }

    pub fn constant(mut self, name: &str, value: Tensor) -> Self {
        self.graph.initializer.push(tensor_proto(name, &value));
        self
    }

    pub fn ints(self, name: &str, values: &[i64]) -> Self {
        self.constant(name, tensor1(values))
    }

    /// Adds a node written as `"y index = MaxPool x"`. It is named after its first output.
    /// `_` leaves a name blank.
    pub fn with(mut self, line: &str, attributes: &[(&str, Attribute)]) -> Self {
        let name = |word: &str| if word == "_" { String::new() } else { word.into() };
        let words = |text: &str| text.split_whitespace().map(name).collect::<Vec<_>>();
        let (output, mut input) =
            line.split_once('=').map(|(left, right)| (words(left), words(right))).unwrap();
        let attribute = attributes.iter().map(|&(name, value)| {
            let blank = |kind: AttributeType| AttributeProto {
                name: name.into(),
                r#type: kind as i32,
                ..Default::default()
            };
            match value {
                Int(i) => AttributeProto { i, ..blank(AttributeType::Int) },
                Float(f) => AttributeProto { f, ..blank(AttributeType::Float) },
                Ints(ints) => AttributeProto { ints: ints.into(), ..blank(AttributeType::Ints) },
                Text(text) => AttributeProto { s: text.into(), ..blank(AttributeType::String) },
                Graph(graph) => {
                    AttributeProto { g: Some(graph.clone()), ..blank(AttributeType::Graph) }
                }
            }
        });
        let name = output[0].clone();
        let op_type = input.remove(0);
        self.graph.node.push(NodeProto {
            name,
            op_type,
            input,
            output,
            attribute: attribute.collect(),
            ..Default::default()
        });
        self
    }

    pub fn node(self, line: &str) -> Self {
        self.with(line, &[])
    }

    pub fn outputs(mut self, names: &str) -> Self {
        self.graph.output = names
            .split_whitespace()
            .map(|name| ValueInfoProto { name: name.into(), ..Default::default() })
            .collect();
        self
    }

    pub fn proto(&self) -> ModelProto {
        let opset_import =
            vec![OperatorSetIdProto { domain: String::new(), version: self.opset.unwrap_or(20) }];
        ModelProto {
            ir_version: 9,
            opset_import,
            graph: Some(self.graph.clone()),
            ..Default::default()
        }
    }

    pub fn parse(&self) -> TractResult<InferenceModel> {
        LOADER.model_for_proto_model(&self.proto())
    }

    pub fn runner(&self, options: RunnerOptions) -> TractResult<Runner> {
        Runner::from_proto(&LOADER, &self.proto(), None, options)
    }

    pub fn load(&self) -> TractResult<TypedModel> {
        self.parse()?.into_typed()
    }

    pub fn load_stock(&self) -> TractResult<TypedModel> {
        static STOCK: LazyLock<Onnx> = LazyLock::new(onnx);
        STOCK.model_for_proto_model(&self.proto())?.into_typed()
    }
}

impl std::fmt::Display for Net {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        for (input, value) in self.graph.input.iter().zip(&self.inputs) {
            writeln!(f, "  {}: {:?}", input.name, value.shape())?;
        }
        for node in &self.graph.node {
            writeln!(f, "  {} = {} {}", node.output.join(" "), node.op_type, node.input.join(" "))?;
        }
        Ok(())
    }
}
