//! AffineGrid.

use super::grid_expr::with_formulas;
use super::{Destination, scaled, slabs};
use crate::spec::element::Element;
use crate::spec::formula::BoundGridExpr;
use crate::vulkan::job::{Job, Threads};
use crate::vulkan::parameters::Parameters;
use crate::vulkan::shader::{Access, Shader, source, type_name};
use crate::vulkan::uniforms::Uniforms;
use tract_core::internal::*;

pub fn store_grid(
    mut job: Job,
    grid_expr: &BoundGridExpr,
    datum_type: DatumType,
    shape: &[usize],
    to: Destination,
) -> TractResult<TVec<TValue>> {
    let element = Element::of(datum_type, "the grid")?;
    let axes = grid_expr.formulas.len();
    let shader = Shader::new(source!("affine_grid"), 1)
        .number("AXES", axes)
        .constant("OUTPUT", type_name(element)?);
    let output = job.output(to.buffers, datum_type, shape, to.keep[0], None)?;
    let (shader, operands) = with_formulas(
        shader.buffer("output", Access::Write(element.size())),
        &mut job,
        grid_expr,
        Uniforms::default(),
    )?;
    let count = shape.iter().product::<usize>() / axes;
    for points in slabs(count, job.units_per_slab(count, &[axes * element.size()], false))? {
        let grid = job.write(&output, scaled(&points, axes))?;
        let bindings: Vec<_> = [&grid].into_iter().chain(&operands).collect();
        let parameters =
            Parameters::new().uint("first_point", points.start).uint("output_base", grid.base);
        let threads = Threads { count: points.len(), work_each: axes + grid_expr.operands.len() };
        job.run(&shader, &bindings, &parameters, threads)?;
        job.download_slab(&output, scaled(&points, axes), &grid)?;
    }
    job.finish([output])
}
