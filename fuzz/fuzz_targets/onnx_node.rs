//! One ONNX node of ours, with any attributes, shapes and bits.

#![no_main]

mod common;
#[path = "../../tests/suite/support/graph.rs"]
#[allow(dead_code)]
mod graph;

use common::{datum_type, number, numbers, shape, tensor};
use graph::{Float, Int, Ints, Net, Text};
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use tract_onnx::prelude::*;

fn roi_align(bytes: &mut Unstructured) -> Result<Net> {
    let element = datum_type(bytes)?;
    let image = shape(bytes, 4)?;
    let count = bytes.int_in_range(0..=3)?;
    let attributes = [
        ("output_height", Int(number(bytes)?)),
        ("output_width", Int(number(bytes)?)),
        ("sampling_ratio", Int(number(bytes)?.saturating_sub(1))),
        ("spatial_scale", Float(bytes.arbitrary()?)),
        ("mode", Text(bytes.choose(&["avg", "max"])?)),
    ];
    let net = Net { opset: Some(*bytes.choose(&[10, 16])?), ..Net::default() };
    Ok(net
        .input("x", tensor(bytes, element, &image)?)
        .input("boxes", tensor(bytes, element, &[count, 4])?)
        .input("items", tensor(bytes, DatumType::I64, &[count])?)
        .with("y = RoiAlign x boxes items", &attributes)
        .outputs("y"))
}

fn resize(bytes: &mut Unstructured) -> Result<Net> {
    let rank = bytes.int_in_range(1..=5)?;
    let element = datum_type(bytes)?;
    let image = shape(bytes, rank)?;
    let coordinates =
        ["half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric", "tf_crop_and_resize"];
    let attributes = [
        ("mode", Text(bytes.choose(&["nearest", "linear", "cubic"])?)),
        ("coordinate_transformation_mode", Text(bytes.choose(&coordinates)?)),
        ("nearest_mode", Text(bytes.choose(&["round_prefer_floor", "floor", "ceil"])?)),
        (
            "keep_aspect_ratio_policy",
            Text(bytes.choose(&["stretch", "not_larger", "not_smaller"])?),
        ),
        ("antialias", Int(bytes.int_in_range(0..=1)?)),
        ("exclude_outside", Int(bytes.int_in_range(0..=1)?)),
    ];
    let list = numbers(bytes, rank)?;
    let divisor = number(bytes)? as f32;
    let scales: Vec<_> = list.iter().map(|&number| number as f32 / divisor).collect();
    let line = bytes.choose(&["y = Resize x roi scales", "y = Resize x roi _ sizes"])?;
    Ok(Net::default()
        .input("x", tensor(bytes, element, &image)?)
        .constant("roi", tensor(bytes, DatumType::F32, &[2 * rank])?)
        .constant("scales", tensor1(&scales))
        .ints("sizes", &list)
        .with(line, &attributes)
        .outputs("y"))
}

/// Shapes that fit each other, or hardly any node would get past its checks.
fn deform_conv(bytes: &mut Unstructured) -> Result<Net> {
    let axes = bytes.int_in_range(1..=3)?;
    let element = datum_type(bytes)?;
    let image = shape(bytes, axes + 2)?;
    let side = *bytes.choose(&[1, 3])?;
    let groups = bytes.int_in_range(1..=2)?;
    let offset_groups = bytes.int_in_range(1..=2)?;
    let dilation = number(bytes)?;
    let attributes = [
        ("dilations", Ints(&vec![dilation; axes])),
        ("pads", Ints(&vec![dilation * (side as i64 / 2); 2 * axes])),
        ("group", Int(groups as i64)),
        ("offset_group", Int(offset_groups as i64)),
    ];
    let taps = offset_groups * usize::pow(side, axes as u32);
    let planes = |count| [&[image[0], count], &image[2..]].concat();
    let weights = [vec![2, image[1] / groups], vec![side; axes]].concat();
    Ok(Net::default()
        .input("x", tensor(bytes, element, &image)?)
        .input("w", tensor(bytes, element, &weights)?)
        .input("offset", tensor(bytes, element, &planes(taps * axes))?)
        .input("mask", tensor(bytes, element, &planes(taps))?)
        .with("y = DeformConv x w offset _ mask", &attributes)
        .outputs("y"))
}

fn sampler_or_pool(bytes: &mut Unstructured) -> Result<Net> {
    let axes = bytes.int_in_range(1..=4)?;
    let element = datum_type(bytes)?;
    let image = shape(bytes, axes + 2)?;
    let net = Net::default().input("x", tensor(bytes, element, &image)?);
    let kernel = numbers(bytes, axes)?;
    let strides = numbers(bytes, axes)?;
    let dilations = numbers(bytes, axes)?;
    let pads = numbers(bytes, 2 * axes)?;
    let mut attributes = vec![("kernel_shape", Ints(&kernel))];
    for optional in [
        ("strides", Ints(&strides)),
        ("dilations", Ints(&dilations)),
        ("pads", Ints(&pads)),
        (
            "auto_pad",
            Text(bytes.choose(&["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?),
        ),
        ("ceil_mode", Int(number(bytes)?)),
        ("storage_order", Int(1)),
        ("align_corners", Int(1)),
        ("mode", Text(bytes.choose(&["nearest", "cubic"])?)),
        ("padding_mode", Text(bytes.choose(&["border", "reflection"])?)),
    ] {
        attributes.extend(bytes.arbitrary::<bool>()?.then_some(optional));
    }
    let points = shape(bytes, axes)?;
    let grid_type = datum_type(bytes)?;
    let grid = [&image[..1], &points, &[axes]].concat();
    let sizes =
        [image[..2].iter().map(|&len| len as i64).collect(), numbers(bytes, axes)?].concat();
    Ok(match bytes.int_in_range(0..=5)? {
        0 => net
            .input("grid", tensor(bytes, grid_type, &grid)?)
            .with("y = GridSample x grid", &attributes)
            .outputs("y"),
        1 => net.with("y index = MaxPool x", &attributes).outputs("y index"),
        2 => net
            .input("index", tensor(bytes, DatumType::I64, &image)?)
            .with("y = MaxUnpool x index", &attributes)
            .outputs("y"),
        3 => net
            .input("index", tensor(bytes, DatumType::I64, &image)?)
            .ints("shape", &sizes)
            .with("y = MaxUnpool x index shape", &attributes)
            .outputs("y"),
        4 => net
            .input("theta", tensor(bytes, element, &[image[0], axes, axes + 1])?)
            .ints("size", &sizes)
            .with("y = AffineGrid theta size", &attributes)
            .outputs("y"),
        _ => {
            let samples = [&[image[0], image[1].min(4)], &points[..]].concat();
            let net = net
                .input("grid", tensor(bytes, element, &grid)?)
                .input("dy", tensor(bytes, element, &samples)?);
            let mut net =
                net.with("dx dgrid = GridSampleGrad dy x grid", &attributes).outputs("dx dgrid");
            net.graph.node[0].domain = "tract.spatial".into();
            net
        }
    })
}

fn net(bytes: &mut Unstructured) -> Result<Net> {
    bytes.choose(&[sampler_or_pool, sampler_or_pool, roi_align, resize, deform_conv])?(bytes)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(net) = net(&mut Unstructured::new(bytes)) {
        common::run(net.load(), net.inputs);
    }
});
