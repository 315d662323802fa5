// Stores a computed grid, a point to a thread. Constants: AXES; OUTPUT, its type.

fn run(thread: u32) {
    for (var axis = 0u; axis < AXES; axis++) {
        output_put(p.output_base + thread * AXES + axis, encode(OUTPUT, grid_value(axis, p.first_point + thread)));
    }
}
