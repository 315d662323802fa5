//! MaxPoolWithIndices and MaxUnpool.

use super::arguments::{Arguments, Dumped, InNnef, Named, declare, dims, integers, invoke};
use crate::ops::shape_input::Extents;
use crate::ops::{MaxPoolWithIndices, MaxUnpool, Target};
use crate::spec::pooling::{Numbering, Pads, Window};
use crate::spec::unpooling::Addressing;
use tract_nnef::internal::*;
use tract_nnef::ser::{logical, numeric, string};

pub const WINDOW: &str =
    "kernel: integer[], strides: integer[], dilations: integer[], padding: string, pads: integer[]";

const ADDRESSINGS: [(&str, Addressing); 4] = [
    ("tensor", Addressing::Tensor),
    ("flat", Addressing::Scatter),
    ("from_plane", Addressing::ScatterFromPlane),
    ("within_plane", Addressing::ScatterWithinPlane),
];

impl InNnef for MaxPoolWithIndices {
    fn register(registry: &mut Registry) {
        declare(
            registry,
            "max_pool",
            &format!("{WINDOW}, column_major: logical, per_plane: logical"),
            2,
            |builder, invocation| {
                let mut arguments = Arguments { builder, invocation };
                let numbering = Numbering {
                    column_major: arguments.get("column_major")?,
                    per_plane: arguments.get("per_plane")?,
                };
                let op =
                    MaxPoolWithIndices::numbered(load_window(&mut arguments)?, Some(numbering));
                arguments.wire(op)
            },
        );
        declare(registry, "peak_pool", WINDOW, 1, |builder, invocation| {
            let mut arguments = Arguments { builder, invocation };
            let window = load_window(&mut arguments)?;
            arguments.wire(MaxPoolWithIndices::numbered(window, None))
        });
        registry.register_dumper(dump_pool);
    }
}

impl InNnef for MaxUnpool {
    fn register(registry: &mut Registry) {
        declare(
            registry,
            "max_unpool",
            &format!("{WINDOW}, extents: string[], background: integer"),
            1,
            |builder, invocation| {
                let mut arguments = Arguments { builder, invocation };
                let target = Target::Window(
                    load_window(&mut arguments)?,
                    Extents(arguments.dims("extents")?.into_vec()),
                );
                wire_unpool(&mut arguments, target)
            },
        );
        declare(
            registry,
            "scatter_unpool",
            "addressing: string, planes: string[], shape: string[], background: integer",
            1,
            |builder, invocation| {
                let mut arguments = Arguments { builder, invocation };
                let name: String = arguments.get("addressing")?;
                let &(_, addressing) = ADDRESSINGS
                    .iter()
                    .find(|(known, _)| *known == name)
                    .with_context(|| format!("addressing {name:?} is not known"))?;
                let planes = arguments
                    .dims("planes")?
                    .pop()
                    .context("planes is empty, expected one value")?;
                let target =
                    Target::Scatter { addressing, planes, shape: arguments.dims("shape")? };
                wire_unpool(&mut arguments, target)
            },
        );
        registry.register_dumper(dump_unpool);
    }
}

pub fn dump_window(window: &Window) -> Named {
    let (padding, pads) = match &window.pads {
        Pads::Valid => ("valid", &[][..]),
        Pads::SameUpper => ("same_upper", &[][..]),
        Pads::SameLower => ("same_lower", &[][..]),
        Pads::Explicit { pads, ceil_mode } => {
            (if *ceil_mode { "ceil" } else { "floor" }, &pads[..])
        }
    };
    let lists = [
        ("kernel", &window.kernel[..]),
        ("strides", &window.strides),
        ("dilations", &window.dilations),
        ("pads", pads),
    ];
    lists
        .into_iter()
        .map(|(name, values)| (name, integers(values)))
        .chain([("padding", string(padding))])
        .collect()
}

pub fn load_window(arguments: &mut Arguments) -> TractResult<Window> {
    let pads = match arguments.get::<String>("padding")?.as_str() {
        "valid" => Pads::Valid,
        "same_upper" => Pads::SameUpper,
        "same_lower" => Pads::SameLower,
        rounding @ ("floor" | "ceil") => {
            Pads::Explicit { pads: arguments.lengths("pads")?, ceil_mode: rounding == "ceil" }
        }
        other => {
            bail!("padding is {other:?}, expected valid, same_upper, same_lower, floor or ceil")
        }
    };
    Window::new(&arguments.lengths("kernel")?)?
        .with_strides(&arguments.lengths("strides")?)?
        .with_dilations(&arguments.lengths("dilations")?)?
        .with_pads(pads)
}

fn dump_pool(ast: &mut IntoAst, node: &TypedNode, op: &MaxPoolWithIndices) -> Dumped {
    let mut named = dump_window(&op.window);
    let Some(numbering) = op.numbering else { return invoke(ast, node, "peak_pool", &named) };
    named.extend([
        ("column_major", logical(numbering.column_major)),
        ("per_plane", logical(numbering.per_plane)),
    ]);
    invoke(ast, node, "max_pool", &named)
}

fn dump_unpool(ast: &mut IntoAst, node: &TypedNode, op: &MaxUnpool) -> Dumped {
    let (name, mut named) = match &op.target {
        Target::Window(window, extents) => {
            ("max_unpool", [dump_window(window), vec![("extents", dims(&extents.0))]].concat())
        }
        Target::Scatter { addressing, planes, shape } => {
            let name = ADDRESSINGS
                .iter()
                .find(|(_, known)| known == addressing)
                .map_or("", |(name, _)| name);
            (
                "scatter_unpool",
                vec![
                    ("addressing", string(name)),
                    ("planes", dims([planes])),
                    ("shape", dims(shape)),
                ],
            )
        }
    };
    named.push(("background", numeric(op.background)));
    invoke(ast, node, name, &named)
}

fn wire_unpool(arguments: &mut Arguments, target: Target) -> TractResult<Value> {
    let mut op = MaxUnpool::with_target(target);
    op.background =
        arguments.get::<i64>("background")?.try_into().context("background is not a byte")?;
    arguments.wire(op)
}
