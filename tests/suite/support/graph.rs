//! Builds small ONNX graphs.

use std::sync::LazyLock;
use tract_onnx::Onnx;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::*;
use tract_onnx::prelude::*;
use tract_spatial::WithSpatial;

#[derive(Clone, Copy)]
pub enum Attribute<'a> {
    Int(i64),
    Ints(&'a [i64]),
    Text(&'a str),
}
pub use Attribute::*;

#[derive(Clone, Default)]
pub struct Net {
    pub graph: GraphProto,
    pub inputs: Vec<Tensor>,
}

fn element_type(datum_type: DatumType) -> i32 {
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

impl Net {
    pub fn input(mut self, name: &str, value: Tensor) -> Self {
        let dim = |&len: &usize| tensor_shape_proto::Dimension {
            value: Some(tensor_shape_proto::dimension::Value::DimValue(len as i64)),
            ..Default::default()
        };
        let shape = Some(TensorShapeProto { dim: value.shape().iter().map(dim).collect() });
        let tensor = type_proto::Tensor { elem_type: element_type(value.datum_type()), shape };
        let r#type = Some(TypeProto {
            value: Some(type_proto::Value::TensorType(tensor)),
            ..Default::default()
        });
        self.graph.input.push(ValueInfoProto { name: name.into(), r#type, ..Default::default() });
        self.inputs.push(value);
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
    pub fn with(mut self, line: &str, attributes: &[(&str, Attribute)]) -> Self {
        let words = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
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
                Ints(ints) => AttributeProto { ints: ints.into(), ..blank(AttributeType::Ints) },
                Text(text) => AttributeProto { s: text.into(), ..blank(AttributeType::String) },
            }
        });
        let (name, op_type) = (output[0].clone(), input.remove(0));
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
        let opset_import = vec![OperatorSetIdProto { domain: String::new(), version: 20 }];
        ModelProto {
            ir_version: 9,
            opset_import,
            graph: Some(self.graph.clone()),
            ..Default::default()
        }
    }

    pub fn load(&self) -> TractResult<TypedModel> {
        static LOADER: LazyLock<Onnx> = LazyLock::new(|| onnx().with_spatial());
        LOADER.model_for_proto_model(&self.proto())?.into_typed()
    }
}
