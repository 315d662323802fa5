// AffineGrid: stores a grid that is given by formulas. A thread takes one point.
//
//     for axis in axes:
//         output[point, axis] = grid_value(axis, point)
//
// The host generates `grid_value`.
//
// Constants: AXES; OUTPUT, the element type.

fn run(thread: u32) {
    for (var axis = 0u; axis < AXES; axis++) {
        output_put(p.output_base + thread * AXES + axis, encode(OUTPUT, grid_value(axis, p.first_point + thread)));
    }
}
