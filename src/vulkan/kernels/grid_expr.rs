//! Gives a shader its grid, as the WGSL function `grid_value(index, point)`.
//!
//! That returns coordinate `index` of a point, either loaded from a tensor or computed from
//! formulas. In attention, the value after the coordinates is the point's weight.

use super::geometry::Xyz;
use crate::spec::element::Elements;
use crate::spec::formula::{Arithmetic, BoundGridExpr, Formula, OperandSource, Unary};
use crate::spec::quantizer::Quantizer;
use crate::spec::sampling::{Padding, SampleInputs};
use crate::spec::strided_index::StridedIndex;
use crate::vulkan::job::{Binding, Job};
use crate::vulkan::parameters::Parameters;
use crate::vulkan::shader::{Access, Shader, type_name};
use crate::vulkan::supported;
use tract_core::internal::*;

/// The parameters that `taps.wgsl` reads.
pub fn taps_parameters(inputs: &SampleInputs) -> Parameters {
    Parameters::new()
        .record("image_size", Xyz::new(inputs.image.sizes.iter().copied(), 1).members())
}

/// The loads and stores that sampling some channels at one point takes.
pub fn point_work(inputs: &SampleInputs, channels: usize) -> usize {
    let corners = inputs.sampling.mode.taps().pow(inputs.image.sizes.len() as u32);
    inputs.grid.operands.len() + channels * (corners + 1)
}

/// Adds the constants that `taps.wgsl` reads.
pub fn with_taps(
    shader: Shader,
    inputs: &SampleInputs,
    propagates_nan: bool,
) -> TractResult<Shader> {
    let sizes = &inputs.image.sizes;
    let sampling = inputs.sampling;
    supported!(
        sizes.len() <= 3 && inputs.addressable_in_32_bits(),
        "the shaders do not sample an image of {sizes:?} with this grid"
    );
    let padding = match sampling.padding {
        Padding::Zeros => "ZEROS",
        Padding::Border => "BORDER",
        Padding::Reflection => "REFLECTION",
    };
    Ok(shader
        .number("AXES", sizes.len())
        .number("TAPS", sampling.mode.taps())
        .constant("PADDING", padding)
        .constant("ALIGN_CORNERS", sampling.align_corners)
        .constant("PROPAGATES_NAN", propagates_nan))
}

/// For a stored grid, whose slab starts at the parameter `grid_base`. It takes the next binding.
pub fn with_stored_grid(mut shader: Shader, grid: Elements) -> TractResult<Shader> {
    let kind = type_name(grid.element)?;
    shader.header += &format!(
        "fn grid_value(index: u32, point: u32) -> f32 {{ return decode({kind}, grid_bits(p.grid_base + point * AXES + index)); }}\n"
    );
    Ok(shader.buffer("grid", Access::Read(grid.element.size())))
}

/// For formulas, with their shapes built in. Each tensor that they read takes a binding.
pub fn with_formulas(
    mut shader: Shader,
    job: &mut Job,
    grid: &BoundGridExpr,
) -> TractResult<(Shader, Vec<Binding>)> {
    let mut tensors = Vec::<&Tensor>::new();
    let mut bindings = vec![];
    let mut operands = vec![];
    for operand in &grid.operands {
        let at = position(&operand.walk, "point");
        operands.push(match operand.source {
            OperandSource::Lattice { align_corners } => {
                let (shift, span) = operand.lattice(align_corners);
                format!("divide(2.0 * f32({at}) - {shift}.0, {span}.0)")
            }
            OperandSource::Tensor(data) => {
                let number = tensors
                    .iter()
                    .position(|known| std::ptr::eq(*known, data.tensor))
                    .unwrap_or(tensors.len());
                if number == tensors.len() {
                    let input = job.row_major(data.tensor)?;
                    bindings.push(job.read(&input, 0..data.len())?);
                    tensors.push(data.tensor);
                    shader = shader
                        .buffer(format!("operand{number}"), Access::Read(data.element.size()));
                }
                format!("decode({}, operand{number}_bits({at}))", type_name(data.element)?)
            }
        });
    }
    let case = |(index, formula)| {
        format!("if index == {index}u {{ return {}; }}\n", expression(formula, &operands))
    };
    let cases: String = grid.formulas.iter().enumerate().map(case).collect();
    shader.header +=
        &format!("fn grid_value(index: u32, point: u32) -> f32 {{\n{cases}return 0.0;\n}}\n");
    Ok((shader, bindings))
}

/// A WGSL expression for the element that a strided index names at position `variable`.
pub fn position(walk: &StridedIndex, variable: &str) -> String {
    let mut text = format!("{}u", walk.at(0));
    let mut inner = 1;
    for step in walk.steps().rev() {
        if step.stride > 0 {
            text += &format!(" + {variable} / {inner}u % {}u * {}u", step.len, step.stride);
        }
        inner *= step.len;
    }
    text
}

/// Constants are mixed with `p.launch.zero`, so that the compiler cannot fold or reorder them.
fn expression(formula: &Formula, operands: &[String]) -> String {
    match formula {
        Formula::Constant(bits) => format!("bitcast<f32>({bits}u | p.launch.zero)"),
        Formula::Operand(index) => operands[*index].clone(),
        Formula::Unary(Unary::ZeroToOne, inner) => {
            format!("zero_to_one({})", expression(inner, operands))
        }
        Formula::Unary(Unary::Quantize(quantizer), inner) => {
            format!("{}.x", quantized(format!("vec4({})", expression(inner, operands)), quantizer))
        }
        Formula::Binary(op, sides) => {
            let [left, right] = sides.each_ref().map(|side| expression(side, operands));
            match op {
                Arithmetic::Div => format!("rounded(divide({left}, {right}))"),
                _ => format!("rounded({left} {} {right})", op.symbol()),
            }
        }
    }
}

/// Quantizes and dequantizes a WGSL expression of type `vec4<f32>`.
pub fn quantized(values: String, quantizer: &Quantizer) -> String {
    let bits = quantizer.numbers().map(|number| format!("{}u", number.to_bits())).join(", ");
    format!("quantize({values}, bitcast<vec4<f32>>(vec4({bits}) | vec4(p.launch.zero)))")
}
