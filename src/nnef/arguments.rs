//! The arguments of an invocation, in and out.

use std::str::FromStr;
use tract_nnef::deser::CoerceFrom;
use tract_nnef::internal::*;
use tract_nnef::ser::{array, invocation, numeric, string};

pub type Dumped = TractResult<Option<Arc<RValue>>>;
pub type Named = Vec<(&'static str, RValue)>;

pub trait InNnef {
    /// Declares the operator, with the functions that load and save it.
    fn register(registry: &mut Registry);
}

/// Declares an op whose first parameter is the list of its inputs.
pub fn declare(
    registry: &mut Registry,
    name: &str,
    parameters: &str,
    outputs: usize,
    load: ToTract,
) {
    let parameters = parse_parameters(&format!("inputs: tensor<scalar>[], {parameters}"))
        .expect("a valid declaration");
    let results = [("output", TypeName::Scalar.tensor()), ("second", TypeName::Scalar.tensor())];
    registry.register_primitive(
        format!("{}_{name}", super::REGISTRY),
        &parameters,
        &results[..outputs],
        load,
    );
}

pub fn invoke(ast: &IntoAst, node: &TypedNode, name: &str, named: &[(&str, RValue)]) -> Dumped {
    let inputs = list(&node.inputs, |input| (*ast.mapping[input]).clone());
    Ok(Some(invocation(format!("{}_{name}", super::REGISTRY), &[Arc::new(inputs)], named)))
}

pub fn list<T>(items: impl IntoIterator<Item = T>, dump: impl FnMut(T) -> RValue) -> RValue {
    array(items.into_iter().map(dump).collect::<Vec<_>>())
}

pub fn integers<'a>(values: impl IntoIterator<Item = &'a usize>) -> RValue {
    list(values, numeric)
}

/// A float is text, since NNEF has no literal for those that are not finite.
pub fn float(value: f32) -> RValue {
    string(value.to_string())
}

/// Dimensions are text, since NNEF's expressions cannot hold all of tract's.
pub fn dims<'a>(dims: impl IntoIterator<Item = &'a TDim>) -> RValue {
    list(dims, |dim| string(super::dims::print(dim)))
}

pub struct Arguments<'a, 'b> {
    pub builder: &'a mut ModelBuilder<'b>,
    pub invocation: &'a ResolvedInvocation<'a>,
}

impl Arguments<'_, '_> {
    pub fn get<T: CoerceFrom<Value>>(&mut self, name: &str) -> TractResult<T> {
        self.invocation.named_arg_as(self.builder, name)
    }

    pub fn flags(&mut self, name: &str) -> TractResult<[bool; 2]> {
        let flags: TVec<bool> = self.get(name)?;
        flags[..].try_into().with_context(|| format!("{name} is {flags:?}, expected two values"))
    }

    pub fn parse<T: FromStr<Err = TractError>>(&mut self, name: &str) -> TractResult<T> {
        self.get::<String>(name)?.parse()
    }

    pub fn float(&mut self, name: &str) -> TractResult<f32> {
        let text: String = self.get(name)?;
        text.parse().with_context(|| format!("{name} is {text:?}, expected a number"))
    }

    pub fn length(&mut self, name: &str) -> TractResult<usize> {
        let value: i64 = self.get(name)?;
        value.try_into().with_context(|| format!("{name} is {value}, expected no negative value"))
    }

    pub fn lengths(&mut self, name: &str) -> TractResult<Vec<usize>> {
        let values: TVec<i64> = self.get(name)?;
        values
            .iter()
            .map(|&value| {
                usize::try_from(value)
                    .with_context(|| format!("{name} is {values:?}, expected no negative value"))
            })
            .collect()
    }

    pub fn parse_dims(&self, texts: &[String]) -> TractResult<TVec<TDim>> {
        texts.iter().map(|text| super::dims::parse(&self.builder.model.symbols, text)).collect()
    }

    pub fn dims(&mut self, name: &str) -> TractResult<TVec<TDim>> {
        let texts: TVec<String> = self.get(name)?;
        self.parse_dims(&texts)
    }

    pub fn wire(&mut self, op: impl TypedOp) -> TractResult<Value> {
        let inputs: TVec<OutletId> = self.get("inputs")?;
        self.builder.wire(op, &inputs)
    }
}
