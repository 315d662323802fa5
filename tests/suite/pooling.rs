//! MaxPoolWithIndices against the oracle.

use crate::oracle::{self, PoolAxis};
use crate::support::*;
use DatumType::*;
use tract_core::internal::EvalOp;

pub fn window(axes: &[PoolAxis], ceil_mode: bool) -> TractResult<Window> {
    let each = |get: fn(&PoolAxis) -> usize| axes.iter().map(get).collect::<Vec<_>>();
    let pads = Pads::Explicit {
        pads: [each(|axis| axis.pads[0]), each(|axis| axis.pads[1])].concat(),
        ceil_mode,
    };
    Window::new(&each(|axis| axis.kernel))?
        .with_strides(&each(|axis| axis.stride))?
        .with_dilations(&each(|axis| axis.dilation))?
        .with_pads(pads)
}

/// A window, and an input that it fits.
pub fn any_geometry(rng: &mut Rng, longest: &[usize]) -> (Vec<PoolAxis>, Vec<usize>) {
    let padded = rng.bool();
    let mut shape = vec![rng.usize(1..=2), pick(rng, &[1, 2, 3, 9])];
    let axes = longest.iter().map(|&longest| {
        let kernel = if longest > 20 {
            pick(rng, &[1, 2, 2, 3, 3, 4, 5, 8, 9, 19])
        } else {
            rng.usize(1..=3)
        };
        let pads = [(); 2].map(|_| if padded { rng.usize(..=kernel + 1) } else { 0 });
        let axis = PoolAxis {
            kernel,
            stride: pick(rng, &[1, 1, 2, 2, 2, 3, 4, 5, 7]),
            dilation: pick(rng, &[1, 1, 1, 2, 3]),
            pads,
        };
        shape.push(
            rng.usize(1..=longest)
                .max(((kernel - 1) * axis.dilation + 1).saturating_sub(pads[0] + pads[1])),
        );
        axis
    });
    (axes.collect(), shape)
}

/// Few distinct values, so that ties are everywhere.
fn any_input(rng: &mut Rng, shape: &[usize]) -> Tensor {
    let datum_type = pick(rng, &[floats(), vec![F32, F32, F32, U8, I8]].concat());
    let palette: &[f64] = match (datum_type.is_float(), rng.u8(..5)) {
        (_, 0) => return any_values(rng, datum_type, shape),
        (true, 1) => &[f64::NEG_INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY, -1.0],
        (true, 2) => &[-0.0, 0.0, -2.0, 0.0, -0.0, -1.0, -3.0, f64::NAN, f64::INFINITY],
        (true, 3) => &[-0.0, 0.0, -1.0],
        // Most chunks then have no NaN, and one has a single one.
        (true, _) => return with_one_nan(rng, datum_type, shape),
        (false, _) => &[-128.0, -128.0, -128.0, 1.0, 255.0],
    };
    tensor(datum_type, shape, || pick(rng, palette))
}

fn with_one_nan(rng: &mut Rng, datum_type: DatumType, shape: &[usize]) -> Tensor {
    let place = rng.usize(..shape.iter().product::<usize>());
    let mut places = 0..;
    // Among them are subnormal and infinite f16.
    let palette = [-1e9, -3.0, -1e-7, 1e-7, 2e-7, 0.5, 3.0];
    tensor(datum_type, shape, || match places.next() == Some(place) {
        true => f64::NAN,
        false => pick(rng, &palette),
    })
}

fn check(rng: &mut Rng, axes: &[PoolAxis], shape: &[usize]) -> TractResult<()> {
    let inputs = [any_input(rng, shape)];
    let ceil_mode = rng.bool();
    let column_major = rng.u8(..4) == 0;
    let empty = values(&tensor(inputs[0].datum_type(), &[], || f64::NEG_INFINITY))[0];
    let [maxima, indices] = oracle::max_pool(axes, ceil_mode, column_major, &inputs[0], empty);
    let op = MaxPoolWithIndices::new(window(axes, ceil_mode)?);
    let model = single(if column_major { op.with_column_major_indices() } else { op }, &inputs)?;
    if inputs[0].len() > 100_000 {
        same_on_any_threads(&model, &inputs)?;
    }
    on_every_backend(&model, &inputs, |outputs| {
        identical(&outputs[0], &maxima).and(identical(&outputs[1], &indices))
    })
    .with_context(|| {
        format!(
            "{axes:?}, ceil {ceil_mode}, columns {column_major}, {:?} {shape:?}",
            inputs[0].datum_type()
        )
    })
}

#[test]
fn any_rank_matches_the_oracle() {
    for_seeds(600, |rng| {
        let longest =
            pick(rng, &[&[150][..], &[8, 8], &[12, 80], &[30, 30], &[6, 7, 40], &[4, 4, 4, 5]]);
        let (axes, shape) = any_geometry(rng, longest);
        check(rng, &axes, &shape)
    });
}

#[test]
fn common_windows_match_the_oracle() {
    for_seeds(250, |rng| {
        let (kernel, stride) =
            pick(rng, &[(2, 1), (3, 1), (2, 2), (2, 2), (3, 2), (4, 2), (3, 3), (4, 4)]);
        let pad = pick(rng, &[0, kernel / 2, kernel - 1]);
        let longest = pick(rng, &[&[300][..], &[9, 9], &[20, 100], &[6, 6, 40]]);
        let shape: Vec<_> = [1, rng.usize(1..12)]
            .into_iter()
            .chain(longest.iter().map(|&len| rng.usize(kernel..=len)))
            .collect();
        check(
            rng,
            &vec![PoolAxis { kernel, stride, dilation: 1, pads: [pad; 2] }; longest.len()],
            &shape,
        )
    });
}

#[test]
fn planes_cut_into_bands_match_the_oracle_on_any_threads() {
    for_seeds(16, |rng| {
        let sizes = pick(rng, &[&[300_000][..], &[500, 601], &[60, 70, 71]]);
        let (axes, _) = any_geometry(rng, &vec![3; sizes.len()]);
        check(rng, &axes, &[&[1, 2], sizes].concat())
    });
}

#[test]
fn a_window_as_large_as_the_plane_finds_its_maximum() {
    for_seeds(30, |rng| {
        let shape = [rng.usize(1..3), rng.usize(1..40), rng.usize(1..30), rng.usize(1..70)];
        let axes: Vec<_> = shape[2..]
            .iter()
            .map(|&kernel| PoolAxis {
                kernel,
                stride: pick(rng, &[1, kernel]),
                dilation: 1,
                pads: [0; 2],
            })
            .collect();
        check(rng, &axes, &shape)
    });
}

#[test]
fn huge_pads_and_strides_cost_only_what_they_cover() {
    let far = i32::MAX as usize;
    let pads = Pads::Explicit { pads: vec![far - 1, far - 1], ceil_mode: false };
    let window =
        Window::new(&[far]).and_then(|it| it.with_strides(&[far - 1])?.with_pads(pads)).unwrap();
    let inputs = [tensor3(&[[[1f32, 3., 2.]]])];
    let outputs = run(single(MaxPoolWithIndices::new(window), &inputs).unwrap(), &inputs).unwrap();
    assert_eq!(outputs, [tensor3(&[[[1f32, 3.]]]), tensor3(&[[[0i64, 1]]])]);
}

/// Windows of hundreds of taps on one axis, and an input that they fit.
fn any_long_geometry(rng: &mut Rng, strides: &[usize]) -> (Vec<PoolAxis>, Vec<usize>) {
    let sizes = pick(rng, &[&[900][..], &[500, 1], &[300, 3], &[2, 400], &[150, 21], &[2, 150, 5]]);
    let axes = sizes.iter().map(|&size| {
        let dilation = if size > 100 { pick(rng, &[1, 1, 2, 3]) } else { 1 };
        let kernel = rng.usize(1..=if size > 100 { size / dilation } else { size.min(2) });
        let pads = [(); 2].map(|_| pick(rng, &[0, 0, kernel / 2, kernel * dilation + 1]));
        let pads = if size > 100 { pads } else { [0; 2] };
        PoolAxis { kernel, stride: pick(rng, strides), dilation, pads }
    });
    (axes.collect(), [&[1, 2], sizes].concat())
}

#[test]
fn long_windows_match_the_oracle() {
    for_seeds(40, |rng| {
        let (axes, shape) = any_long_geometry(rng, &[1, 1, 1, 2, 3, 40]);
        check(rng, &axes, &shape)
    });
}

#[test]
fn the_longest_windows_along_a_row_match_the_oracle() {
    for_seeds(60, |rng| {
        let kernel = rng.usize(250..700);
        let dilation = pick(rng, &[1, 1, 1, 3]);
        let extent = (kernel - 1) * dilation + 1;
        let pads = [(); 2].map(|_| pick(rng, &[0, 0, 5, extent / 2, extent + 40]));
        // From windows that differ by one tap to windows that share none.
        let stride = pick(rng, &[1, 3, 7, 100, kernel]);
        let size = extent.saturating_sub(pads[0] + pads[1]) + rng.usize(1..400);
        let row = PoolAxis { kernel, stride, dilation, pads };
        let column = PoolAxis { kernel: rng.usize(1..=2), stride: 1, dilation: 1, pads: [0; 2] };
        check(rng, &[column, row], &[1, 1, 2, size])
    });
}

#[test]
fn many_small_planes_match_the_oracle_on_any_threads() {
    for_seeds(24, |rng| {
        let (kernel, stride) = pick(rng, &[(2, 2), (2, 2), (3, 2), (3, 3), (2, 5)]);
        let axis = PoolAxis { kernel, stride, dilation: 1, pads: [rng.usize(..2); 2] };
        let sizes = pick(rng, &[&[7, 7][..], &[10, 30], &[4, 6, 14], &[90]]);
        let planes = rng.usize(5_000..250_000) / sizes.iter().product::<usize>();
        check(rng, &vec![axis; sizes.len()], &[&[1, planes], sizes].concat())
    });
}

#[test]
#[ignore = "needs 3 GiB"]
fn a_small_window_gives_indices_past_2_to_the_31() -> TractResult<()> {
    let side = 27_000;
    let mut input = Tensor::zero::<u8>(&[1, 3, side, side])?;
    let last = input.len() - 1;
    input.as_bytes_mut()[last] = 7;
    let op = MaxPoolWithIndices::new(Window::new(&[2, 2])?.with_strides(&[side - 2, 2])?);
    let outputs = op.eval_out_of_plan(tvec![input.into()])?.context("no outputs")?;
    let indices = values(&outputs[1]);
    assert_eq!(indices[indices.len() - 2..], [(last - side - 3) as f64, last as f64]);
    Ok(())
}

#[test]
fn a_long_window_in_bands_matches_the_oracle_on_any_threads() {
    for_seeds(2, |rng| {
        let axis = PoolAxis { kernel: 250, stride: 5, dilation: 1, pads: [rng.usize(..500), 7] };
        check(rng, &[axis], &[1, 1, 101_000])
    });
}

#[test]
fn short_rows_that_a_window_keeps_match_the_oracle() {
    for_seeds(60, |rng| {
        let (mut axes, mut shape) = any_geometry(rng, &[200]);
        let width = rng.usize(1..6);
        let pad = if width == 1 { rng.usize(..2) } else { 0 };
        let place = rng.usize(..=1);
        axes.insert(
            place,
            PoolAxis { kernel: 1 + 2 * pad, stride: 1, dilation: 1, pads: [pad; 2] },
        );
        shape.insert(2 + place, width);
        check(rng, &axes, &shape)
    });
}

#[test]
fn without_indices_nan_is_skipped_and_the_first_zero_wins() {
    let palettes = [&[-0.0, 0.0, -1.0, f64::NAN][..], &[f64::NAN, f64::NEG_INFINITY]];
    for_seeds(40, |rng| {
        let (mut axes, shape) = any_long_geometry(rng, &[1]);
        for (axis, &size) in axes.iter_mut().zip(&shape[2..]).filter(|(_, size)| **size > 100) {
            // Enough outputs and taps for the plugin to take the node over.
            axis.kernel = pick(rng, &[3, 4, 9, size / 4]);
            axis.pads = [axis.kernel / 2 * axis.dilation; 2];
        }
        let palette = pick(rng, &palettes);
        let input =
            tensor(
                F32,
                &shape,
                || if rng.u16(..200) == 0 { rng.f64() } else { pick(rng, palette) },
            );
        let lowest = f64::from(f32::MIN);
        let mut elements = values(&input).into_iter();
        let numbers = tensor(F32, &shape, || elements.next().unwrap().max(lowest));
        let [maxima, _] = oracle::max_pool(&axes, false, false, &numbers, lowest);
        let each =
            |get: fn(&PoolAxis) -> usize| axes.iter().map(|it| get(it) as i64).collect::<Vec<_>>();
        let kernel = each(|axis| axis.kernel);
        let dilations = each(|axis| axis.dilation);
        let pads = each(|axis| axis.pads[0]).repeat(2);
        let attributes = [
            ("kernel_shape", Ints(&kernel)),
            ("dilations", Ints(&dilations)),
            ("pads", Ints(&pads)),
        ];
        let net = Net::default().input("x", input).with("y = MaxPool x", &attributes).outputs("y");
        let model = with_rewrites(net.load()?)?;
        ensure!(operators(&model).contains(&"PeakPool".into()), "{:?}", operators(&model));
        on_every_backend(&model, &net.inputs, |outputs| identical(&outputs[0], &maxima))
            .with_context(|| format!("{axes:?}, {shape:?}"))
    });
}

#[test]
fn an_empty_input_gives_windows_of_padding() {
    for_seeds(30, |rng| {
        let stride = pick(rng, &[1, 2, 5]);
        let axis = PoolAxis { kernel: 2, stride, dilation: 1, pads: [rng.usize(2..100), 1] };
        let shape = pick(rng, &[[1, 2, 0, 9], [1, 2, 9, 0], [1, 2, 0, 0]]);
        let inputs = [Tensor::zero::<f32>(&shape)?];
        let op = MaxPoolWithIndices::new(window(&[axis.clone(), axis], false)?);
        on_every_backend(&single(op, &inputs)?, &inputs, |outputs| {
            identical(&outputs[0], &vec![f64::NEG_INFINITY; outputs[0].len()])?;
            identical(&outputs[1], &vec![-1.0; outputs[0].len()])
        })
    });
}
