//! Perspective grids, against the graphs that they replace.

use super::rewritten;
use crate::nnef::round_trip;
use crate::support::*;
use DatumType::F32;

const ROWS: usize = 9;

/// Sums of these and of the lattice are exact, so z is 0 at the same points in any order of adding.
/// It is 0 along a column, a row, a diagonal and everywhere, and then just off 0.
const LAST_ROWS: [[f32; 3]; 8] = [
    [0.125, -0.25, 1.0],
    [1.0, 0.0, 0.0],
    [0.0, -1.0, 0.25],
    [1.0, 1.0, 0.0],
    [-0.0, 0.0, -0.0],
    [1.0, 0.0, 1e-30],
    [1.0, 1.0, -1.0 / 65536.0],
    [0.0, 0.0, f32::NAN],
];

/// Two homographies.
fn matrices(last_row: [f32; 3]) -> Tensor {
    let top = [0.75, 0.125, 0.0625];
    let middle = [-0.25, 0.5, 0.125];
    tensor3(&[[top, middle, last_row], [middle, top, last_row.map(|value| -value)]])
}

/// kornia's `transform_points`, with the given lines for its guarded division.
fn perspective(columns: usize, mode: &str, division: &[&str]) -> Net {
    let mut coordinates = (0..2 * ROWS * columns).flat_map(|point| {
        let x = (point % columns) as f64 - (columns / 2) as f64;
        let y = (point / columns % ROWS) as f64 - (ROWS / 2) as f64;
        [x / (columns / 2) as f64, y / 4.0, 1.0]
    });
    let net = Net::default()
        .input("x", noise(&mut Rng::with_seed(0), &[2, 3, 6, 7], 1.0))
        .input("matrix", matrices(LAST_ROWS[0]))
        .constant("lattice", tensor(F32, &[2 * ROWS, columns, 3], || coordinates.next().unwrap()))
        .constant("zero", tensor0(0f32))
        .constant("half", tensor0(0.5f32))
        .constant("ones", tensor(F32, &[2 * ROWS, columns, 1], || 1.0))
        .ints("0", &[0])
        .ints("1", &[1])
        .ints("2", &[2])
        .ints("3", &[3])
        .ints("per_row", &[2, ROWS as i64, 3, 3])
        .ints("merged", &[-1, 3, 3])
        .ints("shape", &[2, ROWS as i64, -1, 2])
        .node("lifted = Unsqueeze matrix 1")
        .node("repeated = Expand lifted per_row")
        .node("listed = Reshape repeated merged")
        .with("transposed = Transpose listed", &[("perm", Ints(&[0, 2, 1]))])
        .node("xyz = MatMul lattice transposed")
        .node("xy = Slice xyz 0 2 2")
        .node("z = Slice xyz 2 3 2");
    let net = division.iter().fold(net, |net, line| net.node(line));
    net.node("grid = Reshape points shape")
        .with("y = GridSample x grid", &[("mode", Text(mode)), ("padding_mode", Text("border"))])
        .outputs("y")
}

const GUARDED: [&str; 5] = [
    "is_zero = Equal z zero",
    "divides = Not is_zero",
    "divisor = Where divides z ones",
    "quotient = Div xy divisor",
    "points = Where divides quotient xy",
];

/// kornia's lines, with the one that has the same output replaced by `line`.
fn guarded_but(line: &str) -> [&str; 5] {
    GUARDED.map(|own| if own.split(' ').next() == line.split(' ').next() { line } else { own })
}

/// As `rewritten`, for each matrix. One optimized plan also takes them all.
fn rewritten_for_any_z(net: &Net) -> TractResult<Vec<String>> {
    let plan = net.load()?.into_optimized()?.into_runnable()?;
    let mut unfused = net.load()?;
    disable_rewrites(&mut unfused);
    let unfused = unfused.into_optimized()?.into_runnable()?;
    let mut net = net.clone();
    let mut left = vec![];
    for last_row in LAST_ROWS {
        net.inputs[1] = matrices(last_row);
        agree(&run_plan(&plan, &net.inputs)?, &run_plan(&unfused, &net.inputs)?, |_| 1e-5)?;
        left = rewritten(&net, 1e-5);
    }
    Ok(left)
}

#[test]
fn a_guarded_perspective_grid_is_never_stored() -> TractResult<()> {
    // The wide lattice shrinks to a row and a column.
    for columns in [17, 129] {
        let mut net = perspective(columns, "linear", &GUARDED);
        assert_eq!(rewritten_for_any_z(&net)?, ["GridSample"]);
        net.inputs[1] = matrices(LAST_ROWS[3]);
        round_trip(&net.load()?.into_decluttered()?, &net.inputs)?;
    }
    Ok(())
}

#[test]
fn the_guard_may_be_reversed_or_absent() -> TractResult<()> {
    let reversed =
        ["is_zero = Equal zero z", "divisor = Where is_zero ones z", "points = Div xy divisor"];
    for division in [&reversed[..], &["points = Div xy z"]] {
        assert_eq!(rewritten_for_any_z(&perspective(129, "linear", division))?, ["GridSample"]);
    }
    Ok(())
}

#[test]
fn any_other_choice_stays_in_the_graph() -> TractResult<()> {
    for line in [
        "is_zero = Equal z half",
        "is_zero = Less z zero",
        "divides = Identity is_zero",
        "divisor = Where divides z half",
        "points = Where divides quotient zero",
        "points = Where divides xy half",
    ] {
        let left = rewritten_for_any_z(&perspective(17, "linear", &guarded_but(line)))?;
        assert!(left.contains(&"Iff".into()), "with {line}, there is only {left:?}");
    }
    Ok(())
}

#[test]
fn a_mask_that_others_read_keeps_its_z() -> TractResult<()> {
    let left = rewritten_for_any_z(&perspective(17, "linear", &GUARDED).outputs("y divides"))?;
    assert!(left.contains(&"EinSum".into()), "{left:?}");
    Ok(())
}

#[test]
fn nearest_leaves_the_matrix_product_to_tract() -> TractResult<()> {
    let left = rewritten_for_any_z(&perspective(17, "nearest", &GUARDED))?;
    assert!(left.contains(&"EinSum".into()), "{left:?}");
    Ok(())
}

#[test]
fn a_short_product_fuses_in_any_order_of_axes() {
    for (equation, left, right) in [
        ("nhwk,nck->nhwc", &[2, 5, 6, 3][..], &[2, 2, 3][..]),
        ("kwh,ckn->nhwc", &[4, 6, 5], &[2, 4, 2]),
        ("wkn,hck->nhwc", &[6, 2, 2], &[5, 2, 2]),
    ] {
        let mut rng = Rng::with_seed(0);
        let net = Net::default()
            .input("x", noise(&mut rng, &[2, 3, 6, 7], 1.0))
            .input("left", noise(&mut rng, left, 1.0))
            .input("right", noise(&mut rng, right, 1.0))
            .with("grid = Einsum left right", &[("equation", Text(equation))])
            .node("y = GridSample x grid");
        assert_eq!(rewritten(&net.outputs("y"), 1e-5), ["GridSample"], "{equation}");
    }
}
