//! Recipes as NNEF values.

use super::arguments::{Arguments, dims, list};
use crate::spec::formula::{Arithmetic, Formula, Source};
use crate::spec::limits::MAX_FORMULA_TERMS;
use crate::spec::recipe::{Ingredient, Recipe, Route};
use crate::spec::walk::Step;
use tract_nnef::internal::*;
use tract_nnef::ser::{string, tuple_2, tuple_3};

/// The shape, the formulas in postfix notation, and the source and route of each operand.
pub const TYPE: &str = "(string[], string[], (string, string[])[])";
pub type Stored = (TVec<String>, TVec<String>, TVec<(String, TVec<String>)>);

const LATTICES: [&str; 2] = ["lattice", "aligned_lattice"];

pub fn dump(recipe: &Recipe) -> RValue {
    let ingredient = |ingredient: &Ingredient| {
        let source = match ingredient.source {
            Source::Tensor(input) => input.to_string(),
            Source::Lattice { align_corners } => LATTICES[usize::from(align_corners)].into(),
        };
        tuple_2(string(source), dump_route(&ingredient.route))
    };
    tuple_3(
        dims(&recipe.shape),
        list(&recipe.formulas, |formula| string(postfix(formula))),
        list(&recipe.ingredients, ingredient),
    )
}

/// The offset, then the length and the stride of each loop.
pub fn dump_route(route: &Route) -> RValue {
    dims(
        [&route.offset]
            .into_iter()
            .chain(route.steps.iter().flat_map(|step| [&step.len, &step.stride])),
    )
}

fn postfix(formula: &Formula) -> String {
    match formula {
        Formula::Constant(bits) => format!("{:?}", f32::from_bits(*bits)),
        Formula::Operand(index) => format!("@{index}"),
        Formula::Quantized(quantizer, inner) => format!("{} {quantizer}", postfix(inner)),
        Formula::Binary(op, sides) => {
            format!("{} {} {}", postfix(&sides[0]), postfix(&sides[1]), op.symbol())
        }
    }
}

pub fn load(arguments: &Arguments, (shape, formulas, ingredients): &Stored) -> TractResult<Recipe> {
    let ingredient = |(source, route): &(String, TVec<String>)| {
        let source = match LATTICES.iter().position(|name| name == source) {
            Some(aligned) => Source::Lattice { align_corners: aligned == 1 },
            None => Source::Tensor(source.parse().with_context(|| {
                format!("an operand reads {source:?}, expected an input number or a lattice")
            })?),
        };
        Ok(Ingredient { source, route: load_route(arguments, route)? })
    };
    let formula = |text: &String| {
        parse(text, ingredients.len()).with_context(|| format!("the formula {text:?} is not valid"))
    };
    Ok(Recipe {
        shape: arguments.parse_dims(shape)?,
        formulas: formulas.iter().map(formula).collect::<TractResult<_>>()?,
        ingredients: ingredients.iter().map(ingredient).collect::<TractResult<_>>()?,
    })
}

pub fn load_route(arguments: &Arguments, texts: &[String]) -> TractResult<Route> {
    let dims = arguments.parse_dims(texts)?;
    let Some((offset, (steps, []))) =
        dims.split_first().map(|(offset, steps)| (offset.clone(), steps.as_chunks()))
    else {
        bail!("a route is {texts:?}, expected an offset and pairs of a length and a stride")
    };
    Ok(Route {
        offset,
        steps: steps.iter().cloned().map(|[len, stride]| Step { len, stride }).collect(),
    })
}

fn parse(text: &str, operands: usize) -> Option<Formula> {
    let mut stack = vec![];
    for (count, word) in text.split(' ').enumerate() {
        let formula = match (
            Arithmetic::ALL.into_iter().find(|op| op.symbol() == word),
            word.strip_prefix('@'),
        ) {
            _ if count >= MAX_FORMULA_TERMS => return None,
            (Some(op), _) => {
                let right = stack.pop()?;
                Formula::binary(op, stack.pop()?, right)
            }
            (_, Some(index)) => {
                Formula::Operand(index.parse().ok().filter(|index| *index < operands)?)
            }
            _ if word.starts_with("q:") => {
                Formula::Quantized(word.parse().ok()?, stack.pop()?.into())
            }
            _ => Formula::Constant(word.parse::<f32>().ok()?.to_bits()),
        };
        stack.push(formula);
    }
    stack.pop().filter(|_| stack.is_empty())
}
