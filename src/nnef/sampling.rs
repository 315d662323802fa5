//! GridSample, its gradient, AffineGrid and DeformableAttention.

use super::arguments::{Arguments, Dumped, InNnef, Named, declare, dims, invoke, list};
use super::grid_expr;
use crate::ops::attention::DeformableAttention;
use crate::ops::{AffineGrid, Fusion, Gradients, GridSample, GridSampleGrad};
use crate::spec::attention::AttentionLevel;
use crate::spec::formula::OperandSource;
use crate::spec::quantizer::{Quantizer, Quantizers};
use crate::spec::sampling::{Layout, Requantization, Sampling};
use tract_nnef::internal::*;
use tract_nnef::ser::{datum_type, invocation, logical, numeric, string, tuple_2, tuple_3};

const PLAIN: &str = "tract_core_grid_sample";
const SAMPLING: &str = "mode: string, padding_mode: string, align_corners: logical";

pub fn register_plain(core: &mut Registry) {
    core.register_dumper(|ast, node, op: &GridSample| {
        rule_if!(op.fusion == Fusion::default());
        let inputs: Vec<_> = node.inputs.iter().map(|input| ast.mapping[input].clone()).collect();
        Ok(Some(invocation(PLAIN, &inputs, &dump_sampling(op.sampling))))
    });
    if let Some(primitive) = core.primitives.get_mut(&Identifier::from(PLAIN)) {
        primitive.to_tract = |builder, invocation| {
            let mut arguments = Arguments { builder, invocation };
            let op = GridSample::new(load_sampling(&mut arguments)?);
            let inputs = [arguments.get("input")?, arguments.get("grid")?];
            builder.wire(op, &inputs)
        };
    }
}

impl InNnef for GridSample {
    fn register(registry: &mut Registry) {
        let grid_expr = grid_expr::TYPE;
        let fusion = format!(
            "grid: {grid_expr}[], channel_last: logical[], output_type: string[], requantization: (integer, string, integer)[]"
        );
        declare(registry, "grid_sample", &format!("{SAMPLING}, {fusion}"), 1, load_fused);
        registry.register_dumper(dump_fused);
    }
}

impl InNnef for DeformableAttention {
    fn register(registry: &mut Registry) {
        let grid_expr = grid_expr::TYPE;
        let levels = format!(
            "samplings: (string, string, logical)[], images: (integer, string[], string[])[], recipes: {grid_expr}[], \
         quantizers: (string[], string[])[] = []"
        );
        declare(
            registry,
            "deformable_attention",
            &format!("shape: string[], {levels}"),
            1,
            load_attention,
        );
        registry.register_dumper(dump_attention);
    }
}

impl InNnef for GridSampleGrad {
    fn register(registry: &mut Registry) {
        declare(
            registry,
            "grid_sample_grad",
            &format!("{SAMPLING}, wanted: logical[]"),
            1,
            |builder, invocation| {
                let mut arguments = Arguments { builder, invocation };
                let wanted = arguments.flags("wanted")?;
                let op =
                    GridSampleGrad::new(load_sampling(&mut arguments)?, Gradients::of(wanted)?);
                arguments.wire(op)
            },
        );
        registry.register_dumper(|ast, node, op: &GridSampleGrad| {
            let named = [
                dump_sampling(op.forward.sampling),
                vec![("wanted", list(op.gradients.wanted(), logical))],
            ];
            invoke(ast, node, "grid_sample_grad", &named.concat())
        });
    }
}

impl InNnef for AffineGrid {
    fn register(registry: &mut Registry) {
        declare(
            registry,
            "affine_grid",
            "align_corners: logical, extents: string[]",
            1,
            |builder, invocation| {
                let mut arguments = Arguments { builder, invocation };
                let mut op = AffineGrid::new(arguments.get("align_corners")?);
                op.extents.0 = arguments.dims("extents")?.into_vec();
                arguments.wire(op)
            },
        );
        registry.register_dumper(|ast, node, op: &AffineGrid| {
            invoke(
                ast,
                node,
                "affine_grid",
                &[("align_corners", logical(op.align_corners)), ("extents", dims(&op.extents.0))],
            )
        });
    }
}

fn dump_sampling(sampling: Sampling) -> Named {
    vec![
        ("mode", string(sampling.mode.name())),
        ("padding_mode", string(sampling.padding.name())),
        ("align_corners", logical(sampling.align_corners)),
    ]
}

fn parse_sampling(
    (mode, padding, align_corners): &(String, String, bool),
) -> TractResult<Sampling> {
    Ok(Sampling { mode: mode.parse()?, padding: padding.parse()?, align_corners: *align_corners })
}

fn load_sampling(arguments: &mut Arguments) -> TractResult<Sampling> {
    parse_sampling(&(
        arguments.get("mode")?,
        arguments.get("padding_mode")?,
        arguments.get("align_corners")?,
    ))
}

/// What is optional is a list of at most one.
fn dump_fused(ast: &mut IntoAst, node: &TypedNode, op: &GridSample) -> Dumped {
    let Fusion { grid, input_layout, output_layout, output_type, requantization } = &op.fusion;
    let fusion = vec![
        ("grid", list(grid, grid_expr::dump)),
        (
            "channel_last",
            list([input_layout, output_layout], |layout| logical(*layout == Layout::ChannelLast)),
        ),
        ("output_type", list(*output_type, datum_type)),
        (
            "requantization",
            list(requantization, |q| {
                tuple_3(numeric(q.input_zero), string(q.scale.to_string()), numeric(q.output_zero))
            }),
        ),
    ];
    invoke(ast, node, "grid_sample", &[dump_sampling(op.sampling), fusion].concat())
}

fn load_fused(builder: &mut ModelBuilder, invocation: &ResolvedInvocation) -> TractResult<Value> {
    let mut arguments = Arguments { builder, invocation };
    let [input_layout, output_layout] = arguments
        .flags("channel_last")?
        .map(|last| if last { Layout::ChannelLast } else { Layout::Planar });
    let requantization = |(input, scale, output): (i64, String, i64)| {
        TractResult::Ok(Requantization {
            input_zero: input.try_into()?,
            scale: scale.parse()?,
            output_zero: output.try_into()?,
        })
    };
    let mut fusion = Fusion {
        grid: arguments
            .get::<TVec<_>>("grid")?
            .pop()
            .map(|grid| grid_expr::load(&arguments, &grid))
            .transpose()?,
        input_layout,
        output_layout,
        output_type: arguments
            .get::<TVec<String>>("output_type")?
            .pop()
            .map(|name| name.parse())
            .transpose()?,
        requantization: arguments
            .get::<TVec<_>>("requantization")?
            .pop()
            .map(requantization)
            .transpose()?,
    };
    // A file may compute the grid from input 0. Rewrites replace that, so the grid gets its own.
    let mut inputs: TVec<OutletId> = arguments.get("inputs")?;
    let own = OperandSource::Tensor(inputs.len());
    let operands = fusion.grid.iter_mut().flat_map(|grid_expr| &mut grid_expr.operands);
    let aliases = operands.filter(|operand| operand.source == OperandSource::Tensor(0));
    if aliases.map(|operand| operand.source = own).count() > 0 {
        inputs.extend(inputs.first().copied());
    }
    let op = GridSample::new(load_sampling(&mut arguments)?).with(fusion);
    builder.wire(op, &inputs)
}

fn dump_quantizers(quantizers: &Quantizers) -> RValue {
    let texts = |all: &[Quantizer]| list(all, |quantizer| string(quantizer.to_string()));
    tuple_2(texts(&quantizers.samples), texts(&quantizers.products))
}

fn load_quantizers((samples, products): &(TVec<String>, TVec<String>)) -> TractResult<Quantizers> {
    let parse =
        |texts: &[String]| texts.iter().map(|text| text.parse()).collect::<TractResult<_>>();
    Ok(Quantizers { samples: parse(samples)?, products: parse(products)? })
}

fn dump_attention(ast: &mut IntoAst, node: &TypedNode, op: &DeformableAttention) -> Dumped {
    let sampling = |level: &AttentionLevel| {
        RValue::Tuple(dump_sampling(level.sampling).into_iter().map(|(_, value)| value).collect())
    };
    let image = |level: &AttentionLevel| {
        tuple_3(
            numeric(level.input),
            grid_expr::dump_strides(&level.items),
            dims([&level.pixel_stride].into_iter().chain(&level.sizes)),
        )
    };
    let grid_exprs = list(&op.levels, |level| grid_expr::dump(&level.grid_expr));
    let named = [
        ("shape", dims(&op.shape)),
        ("samplings", list(&op.levels, sampling)),
        ("images", list(&op.levels, image)),
        ("recipes", grid_exprs),
        ("quantizers", list(&op.levels, |level| dump_quantizers(&level.quantizers))),
    ];
    invoke(ast, node, "deformable_attention", &named)
}

fn load_attention(
    builder: &mut ModelBuilder,
    invocation: &ResolvedInvocation,
) -> TractResult<Value> {
    let mut arguments = Arguments { builder, invocation };
    let shape = arguments
        .dims("shape")?
        .into_vec()
        .try_into()
        .map_err(|shape| format_err!("shape is {shape:?}, expected 4 values"))?;
    let images: TVec<(usize, TVec<String>, TVec<String>)> = arguments.get("images")?;
    let (samplings, grid_exprs): (TVec<_>, TVec<_>) =
        (arguments.get("samplings")?, arguments.get("recipes")?);
    ensure!(
        samplings.len() == images.len() && grid_exprs.len() == images.len(),
        "samplings, images and recipes differ in length"
    );
    let quantizers: TVec<_> = arguments.get("quantizers")?;
    let mut levels = vec![];
    for (((input, items, layout), sampling), stored) in
        images.into_iter().zip(&samplings).zip(&grid_exprs)
    {
        let layout = arguments.parse_dims(&layout)?;
        let (pixel_stride, sizes) = layout.split_first().context("an image has no pixel stride")?;
        let items = grid_expr::load_strides(&arguments, &items)?;
        let grid_expr = grid_expr::load(&arguments, stored)?;
        levels.push(AttentionLevel {
            sampling: parse_sampling(sampling)?,
            input,
            items,
            sizes: sizes.into(),
            pixel_stride: pixel_stride.clone(),
            grid_expr,
            quantizers: quantizers
                .get(levels.len())
                .map(load_quantizers)
                .transpose()?
                .unwrap_or_default(),
        });
    }
    arguments.wire(DeformableAttention::new(shape, levels)?)
}
