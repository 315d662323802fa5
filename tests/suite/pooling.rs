//! MaxPoolWithIndices against the oracle.

use crate::oracle::{self, PoolAxis};
use crate::support::*;
use DatumType::*;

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
    let palette: &[f64] = match (datum_type.is_float(), rng.u8(..4)) {
        (_, 0) => return any_values(rng, datum_type, shape),
        (true, 1) => &[f64::NEG_INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY, -1.0],
        (true, 2) => &[-0.0, 0.0, -2.0, 0.0, -0.0, -1.0, -3.0, f64::NAN, f64::INFINITY],
        (true, _) => &[-0.0, 0.0, -1.0],
        (false, _) => &[-128.0, -128.0, -128.0, 1.0, 255.0],
    };
    tensor(datum_type, shape, || pick(rng, palette))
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
    for_seeds(150, |rng| {
        let (kernel, stride, pad) =
            pick(rng, &[(2, 2, 0), (2, 2, 0), (3, 2, 1), (3, 1, 1), (4, 4, 0), (3, 3, 0)]);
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
