//! Gives a shader its grid, as the WGSL function `grid_value(index, point)`.
//!
//! That returns coordinate `index` of a point, either loaded from a tensor or computed from
//! formulas. In attention, the value after the coordinates is the point's weight.

use super::geometry::Xyz;
use crate::spec::element::Elements;
use crate::spec::formula::{Arithmetic, BoundGridExpr, Formula, OperandSource, Unary};
use crate::spec::quantizer::Quantizer;
use crate::spec::sampling::{Padding, SampleInputs};
use crate::vulkan::job::{Binding, Job};
use crate::vulkan::parameters::Parameters;
use crate::vulkan::shader::{Access, Shader, type_name};
use crate::vulkan::supported;
use crate::vulkan::uniforms::Uniforms;
use tract_core::internal::*;

/// The parameters that `taps.wgsl` reads.
pub fn taps_parameters(inputs: &SampleInputs) -> Parameters {
    Parameters::new()
        .record("image_size", Xyz::new(inputs.image.sizes.iter().copied(), 1).members())
}

/// The pixels that one sample blends.
pub fn corners(inputs: &SampleInputs) -> usize {
    inputs.sampling.mode.taps().pow(inputs.image.sizes.len() as u32)
}

/// The loads and stores that sampling some channels at one point takes.
pub fn point_work(inputs: &SampleInputs, channels: usize) -> usize {
    inputs.grid.operands.len() + channels * (corners(inputs) + 1)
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

/// For formulas. Each tensor that they read takes a binding, and so do their numbers, which are added
/// to `uniforms`.
pub fn with_formulas(
    mut shader: Shader,
    job: &mut Job,
    grid: &BoundGridExpr,
    mut uniforms: Uniforms,
) -> TractResult<(Shader, Vec<Binding>)> {
    let mut tensors = Vec::<&Tensor>::new();
    let mut bindings = vec![];
    let mut operands = vec![];
    for operand in &grid.operands {
        let at = uniforms.position(&operand.walk, "point")?;
        operands.push(match operand.source {
            OperandSource::Lattice { align_corners } => {
                let (shift, span) = operand.lattice(align_corners);
                let shift = uniforms.float(shift as f32)?;
                format!("divide(2.0 * f32({at}) - {shift}, {})", uniforms.float(span as f32)?)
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
    shader.header += "fn grid_value(index: u32, point: u32) -> f32 {\n";
    for (index, formula) in grid.formulas.iter().enumerate() {
        let value = expression(formula, &operands, &mut uniforms)?;
        shader.header += &format!("if index == {index}u {{ return {value}; }}\n");
    }
    shader.header += "return 0.0;\n}\n";
    bindings.push(job.uniforms(&uniforms)?);
    Ok((shader.buffer("uniforms", Access::Uniform(uniforms.words().len())), bindings))
}

fn expression(
    formula: &Formula,
    operands: &[String],
    uniforms: &mut Uniforms,
) -> TractResult<String> {
    Ok(match formula {
        Formula::Constant(bits) => uniforms.float(f32::from_bits(*bits))?,
        Formula::Operand(index) => operands[*index].clone(),
        Formula::Unary(op, inner) => {
            let inner = expression(inner, operands, uniforms)?;
            match op {
                Unary::ZeroToOne => format!("zero_to_one({inner})"),
                Unary::Quantize(quantizer) => {
                    format!("{}.x", quantized(format!("vec4({inner})"), quantizer))
                }
            }
        }
        Formula::Binary(op, sides) => {
            let left = expression(&sides[0], operands, uniforms)?;
            let right = expression(&sides[1], operands, uniforms)?;
            match op {
                Arithmetic::Div => format!("rounded(divide({left}, {right}))"),
                _ => format!("rounded({left} {} {right})", op.symbol()),
            }
        }
    })
}

/// Quantizes and dequantizes a WGSL expression of type `vec4<f32>`.
pub fn quantized(values: String, quantizer: &Quantizer) -> String {
    let bits = quantizer.numbers().map(|number| format!("{}u", number.to_bits())).join(", ");
    format!("quantize({values}, bitcast<vec4<f32>>(vec4({bits}) | vec4(p.launch.zero)))")
}
