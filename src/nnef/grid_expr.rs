//! Grid expressions as NNEF values.

use super::arguments::{Arguments, dims, list};
use crate::spec::formula::{Arithmetic, Formula, OperandSource, Unary};
use crate::spec::grid_expr::{GridExpr, Operand, SymbolicStrides};
use crate::spec::limits::MAX_FORMULA_TERMS;
use crate::spec::strided_index::Step;
use tract_nnef::internal::*;
use tract_nnef::ser::{string, tuple_2, tuple_3};

/// The shape, the formulas in postfix notation, and the source and strides of each operand.
pub const TYPE: &str = "(string[], string[], (string, string[])[])";
pub type SavedGridExpr = (TVec<String>, TVec<String>, TVec<(String, TVec<String>)>);

const LATTICES: [&str; 2] = ["lattice", "aligned_lattice"];
const ZERO_TO_ONE: &str = "zero_to_one";

pub fn dump(grid_expr: &GridExpr) -> RValue {
    let operand = |operand: &Operand| {
        let source = match operand.source {
            OperandSource::Tensor(input) => input.to_string(),
            OperandSource::Lattice { align_corners } => LATTICES[usize::from(align_corners)].into(),
        };
        tuple_2(string(source), dump_strides(&operand.strides))
    };
    tuple_3(
        dims(&grid_expr.shape),
        list(&grid_expr.formulas, |formula| string(postfix(formula))),
        list(&grid_expr.operands, operand),
    )
}

/// The offset, then the length and the stride of each loop.
pub fn dump_strides(strides: &SymbolicStrides) -> RValue {
    dims(
        [&strides.offset]
            .into_iter()
            .chain(strides.steps.iter().flat_map(|step| [&step.len, &step.stride])),
    )
}

fn postfix(formula: &Formula) -> String {
    match formula {
        Formula::Constant(bits) => format!("{:?}", f32::from_bits(*bits)),
        Formula::Operand(index) => format!("@{index}"),
        Formula::Unary(Unary::Quantize(quantizer), inner) => {
            format!("{} {quantizer}", postfix(inner))
        }
        Formula::Unary(Unary::ZeroToOne, inner) => format!("{} {ZERO_TO_ONE}", postfix(inner)),
        Formula::Binary(op, sides) => {
            format!("{} {} {}", postfix(&sides[0]), postfix(&sides[1]), op.symbol())
        }
    }
}

pub fn load(
    arguments: &Arguments,
    (shape, formulas, operands): &SavedGridExpr,
) -> TractResult<GridExpr> {
    let operand = |(source, strides): &(String, TVec<String>)| {
        let source = match LATTICES.iter().position(|name| name == source) {
            Some(aligned) => OperandSource::Lattice { align_corners: aligned == 1 },
            None => OperandSource::Tensor(source.parse().with_context(|| {
                format!("an operand reads {source:?}, expected an input number or a lattice")
            })?),
        };
        Ok(Operand { source, strides: load_strides(arguments, strides)? })
    };
    let formula = |text: &String| {
        parse(text, operands.len()).with_context(|| format!("the formula {text:?} is not valid"))
    };
    Ok(GridExpr {
        shape: arguments.parse_dims(shape)?,
        formulas: formulas.iter().map(formula).collect::<TractResult<_>>()?,
        operands: operands.iter().map(operand).collect::<TractResult<_>>()?,
    })
}

pub fn load_strides(arguments: &Arguments, texts: &[String]) -> TractResult<SymbolicStrides> {
    let dims = arguments.parse_dims(texts)?;
    let Some((offset, (steps, []))) =
        dims.split_first().map(|(offset, steps)| (offset.clone(), steps.as_chunks()))
    else {
        bail!("strides are {texts:?}, expected an offset and pairs of a length and a stride")
    };
    Ok(SymbolicStrides {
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
                Formula::Unary(Unary::Quantize(word.parse().ok()?), stack.pop()?.into())
            }
            _ if word == ZERO_TO_ONE => Formula::Unary(Unary::ZeroToOne, stack.pop()?.into()),
            _ => Formula::constant(word.parse().ok()?),
        };
        stack.push(formula);
    }
    stack.pop().filter(|_| stack.is_empty())
}
