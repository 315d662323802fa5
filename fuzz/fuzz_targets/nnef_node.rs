//! One NNEF invocation of ours, with any arguments, shapes and bits.

#![no_main]

mod common;

use common::{datum_type, numbers, shape, tensor};
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use std::sync::LazyLock;
use tract_nnef::internal::*;
use tract_spatial::WithSpatial;

static NNEF: LazyLock<Nnef> = LazyLock::new(|| tract_nnef::nnef().with_spatial());

fn texts(numbers: &[i64]) -> Vec<String> {
    numbers.iter().map(i64::to_string).collect()
}

/// A route that is often of the right length, with any offset and strides.
fn route(bytes: &mut Unstructured, lens: &[i64]) -> Result<Vec<String>> {
    let strides = numbers(bytes, lens.len() + 1)?
        .into_iter()
        .map(|stride| stride.saturating_sub(1))
        .collect::<Vec<_>>();
    let steps = lens.iter().zip(strides.iter().skip(1)).flat_map(|(len, stride)| [*len, *stride]);
    Ok(texts(&strides.iter().take(1).copied().chain(steps).collect::<Vec<_>>()))
}

fn recipe(bytes: &mut Unstructured, points: &[i64], count: usize) -> Result<String> {
    let formulas = [
        "@0",
        "@1",
        "@0 @1 * 0.5 +",
        "@1 @0 @1 - /",
        "NaN",
        "1e30 @0 *",
        "@2",
        "+",
        "@0 1.0 @1 zero_to_one / *",
    ];
    let formulas: Vec<_> = (0..count).map(|_| bytes.choose(&formulas)).collect::<Result<_>>()?;
    let mut operand = || {
        Ok((*bytes.choose(&["1", "0", "lattice", "aligned_lattice", "7"])?, route(bytes, points)?))
    };
    Ok(format!("({:?}, {formulas:?}, {:?})", texts(points), [operand()?, operand()?]))
}

/// `x` is the first of `inputs`, and `other` the second. Any that it adds are `third` and `fourth`.
fn invocation(bytes: &mut Unstructured, inputs: &mut Vec<Tensor>) -> Result<String> {
    let image = &inputs[0].shape().to_vec();
    let kind = inputs[0].datum_type();
    let (axes, flags): (_, [bool; 4]) = (image.len() - 2, bytes.arbitrary()?);
    let mode = bytes.choose(&["bilinear", "nearest", "bicubic"])?;
    let padding = bytes.choose(&["zeros", "border", "reflection"])?;
    let lists = [
        numbers(bytes, axes)?,
        numbers(bytes, axes)?,
        numbers(bytes, axes)?,
        numbers(bytes, 2 * axes)?,
    ];
    let [kernel, strides, dilations, pads] = &lists;
    let rounding = bytes.choose(&["floor", "ceil", "valid", "same_upper", "same_lower"])?;
    let window = format!(
        "kernel = {kernel:?}, strides = {strides:?}, dilations = {dilations:?}, pads = {pads:?}, padding = {rounding:?}"
    );
    let [first, second, third, fourth] = flags;
    Ok(match bytes.int_in_range(0..=8)? {
        0 => format!(
            "y, index = tract_spatial_max_pool([x], {window}, column_major = {first}, per_plane = {second})"
        ),
        1 => format!("y = tract_spatial_peak_pool([x], {window})"),
        2 => {
            let addressing = bytes.choose(&["tensor", "flat", "from_plane", "within_plane"])?;
            let planes = texts(&numbers(bytes, 1)?);
            let shape = texts(&numbers(bytes, axes + 2)?);
            format!(
                "y = tract_spatial_scatter_unpool([x, other], addressing = {addressing:?}, planes = {planes:?}, shape = {shape:?}, background = {})",
                u8::from(first)
            )
        }
        3 => format!(
            "y = tract_spatial_relabel([x], shape = {:?}, reshapes = {first})",
            texts(&numbers(bytes, axes)?)
        ),
        4 => {
            let points = [vec![image[0] as i64], numbers(bytes, axes)?].concat();
            let grid = recipe(bytes, &points, axes)?;
            let output_type = bytes.choose(&["", "'f32'", "'u8'", "'f64'"])?;
            let requantization = if fourth {
                format!("({}, '1e30', 3)", common::number(bytes)?)
            } else {
                String::new()
            };
            format!(
                "y = tract_spatial_grid_sample([x, other], mode = {mode:?}, padding_mode = {padding:?}, align_corners = {first}, grid = [{grid}], \
                 channel_last = [{second}, {third}], output_type = [{output_type}], requantization = [{requantization}])"
            )
        }
        5 => {
            let scale = bytes.choose(&["", "'0.5'", "'3'", "'-1'", "'NaN'", "'1e30'"])?;
            let size = if first { texts(&numbers(bytes, 1)?) } else { vec![] };
            let axis = common::number(bytes)?;
            let mode = bytes.choose(&["nearest", "linear", "cubic"])?;
            let coordinates =
                bytes.choose(&["half_pixel", "align_corners", "tf_crop_and_resize"])?;
            let aspect_ratio = bytes.choose(&["stretch", "not_larger", "not_smaller"])?;
            let inputs = if fourth { "x, other" } else { "x" };
            format!(
                "y = tract_spatial_resize([{inputs}], targets = [({axis}, [{scale}], {size:?}, [])], mode = {mode:?}, \
                 coordinates = {coordinates:?}, nearest_mode = 'floor', aspect_ratio = {aspect_ratio:?}, cubic_coeff_a = '-0.75', \
                 antialias = {second}, exclude_outside = {third}, extrapolation_value = 'NaN')"
            )
        }
        6 => {
            let boxes = bytes.int_in_range(0..=3)?;
            inputs.push(tensor(bytes, kind, &[boxes, 4])?);
            inputs.push(Tensor::zero::<i64>(&[boxes]).expect("a small tensor"));
            let scale = bytes.choose(&["1", "0.25", "-1", "NaN", "1e30"])?;
            format!(
                "y = tract_spatial_roi_align([x, third, fourth], bins = {:?}, spatial_scale = {scale:?}, sampling_ratio = {}, \
                 mode = {:?}, half_pixel = {second})",
                numbers(bytes, 2)?,
                common::number(bytes)?,
                if first { "max" } else { "avg" }
            )
        }
        7 => {
            // These suit a kernel of one tap, which is then often the one that is asked for.
            inputs.push(tensor(bytes, kind, &[&[2, image[1]], &vec![1; axes][..]].concat())?);
            inputs.push(tensor(bytes, kind, &[&[image[0], axes], &image[2..]].concat())?);
            let ones = vec![1; axes];
            let pointwise = format!(
                "kernel = {ones:?}, strides = {ones:?}, dilations = {dilations:?}, pads = {pads:?}, padding = 'same_upper'"
            );
            let groups = if third { common::number(bytes)? } else { 1 };
            format!(
                "y = tract_spatial_deform_conv([x, third, fourth], {}, groups = {groups}, offset_groups = {groups}, \
                 has_bias = {second}, has_mask = false)",
                if first { window } else { pointwise }
            )
        }
        _ => {
            let shape = numbers(bytes, 4)?;
            let layout = texts(&numbers(bytes, axes + 1)?);
            let dim = |axis: usize| shape.get(axis).copied().unwrap_or(1);
            let points = [dim(0).saturating_mul(dim(2)), common::number(bytes)?, dim(1)];
            let items = route(bytes, &points[..1])?;
            let recipe = recipe(bytes, &points, axes + 1)?;
            format!(
                "y = tract_spatial_deformable_attention([x, other], shape = {:?}, samplings = [({mode:?}, {padding:?}, {first})], \
                 images = [(0, {items:?}, {layout:?})], recipes = [{recipe}])",
                texts(&shape)
            )
        }
    })
}

fn case(bytes: &mut Unstructured) -> Result<(String, Vec<Tensor>)> {
    let rank = bytes.int_in_range(3..=5)?;
    let types = [datum_type(bytes)?, datum_type(bytes)?];
    let image = shape(bytes, rank)?;
    let mut inputs = vec![tensor(bytes, types[0], &image)?, tensor(bytes, types[1], &image)?];
    let invocation = invocation(bytes, &mut inputs)?;
    let names = &["x", "other", "third", "fourth"][..inputs.len()];
    let external = |(name, input): (&&str, &Tensor)| {
        format!(
            "{name} = tract_core_external(shape = {:?}, datum_type = '{:?}'); ",
            input.shape(),
            input.datum_type()
        )
    };
    let text = format!(
        "version 1.0; extension tract_registry tract_core; extension tract_registry tract_spatial; graph fuzz({}) -> (y) {{ {} {invocation}; }}",
        names.join(", "),
        names.iter().zip(&inputs).map(external).collect::<String>()
    );
    Ok((text, inputs))
}

fn load(text: &str) -> TractResult<TypedModel> {
    let doc = tract_nnef::ast::parse::parse_document(text)?;
    NNEF.model_for_proto_model(&tract_nnef::ast::ProtoModel {
        doc,
        tensors: HashMap::new(),
        quantization: None,
        resources: HashMap::new(),
    })
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok((text, inputs)) = case(&mut Unstructured::new(bytes)) {
        common::run(load(&text), inputs);
    }
});
