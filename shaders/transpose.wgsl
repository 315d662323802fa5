// Swaps two axes. A thread gathers four neighbouring elements, as in relayout.wgsl.
//
//     output[outer, column, row, inner] = input[outer, row, column, inner]
//
// Constants: BY_COLUMN, if the four are always rows of one column. Neighbouring threads then take
// neighbouring columns, so that their loads are side by side.

fn element(flat: u32) -> u32 {
    let cell = flat / p.inner;
    let line = cell / p.rows;
    let source = (line / p.columns * p.rows + cell % p.rows) * p.columns + line % p.columns;
    return input_bits(source * p.inner + flat % p.inner);
}

fn run(thread: u32) {
    if BY_COLUMN {
        let column = thread % p.columns;
        let row = thread / p.columns * 4u;
        let bits = input_load(row * p.columns + column, p.columns, 4u);
        output_store((row / p.rows * p.columns + column) * p.rows + row % p.rows, 1u, 4u, bits);
        return;
    }
    var bits = vec4(0u);
    for (var lane = 0u; lane < 4u; lane++) {
        bits[lane] = element(min(4u * thread + lane, p.len - 1u));
    }
    output_store(4u * thread, 1u, 4u, bits);
}
