// Adds up the parts of deform_product.wgsl. A thread takes one column, for one pack of filters.
//
//     output[item, filters, point] = bias[filters] + sum(partial[part, filters, column] for part in parts)
//
// Constants: OUTPUT, the element type; BIAS, if there is one. `p.filters` counts those of one group.

fn run(thread: u32) {
    let group_packs = (p.filters + 3u) / 4u;
    let row = thread / p.columns;
    let first_filter = row / group_packs * p.filters + row % group_packs * 4u;
    let count = p.filters - row % group_packs * 4u;
    var sum = vec4(0.0);
    if BIAS {
        sum = decode4(OUTPUT, bias_load(first_filter, 1u, count));
    }
    for (var part = 0u; part < p.parts; part++) {
        sum += partial[part * p.groups * group_packs * p.columns + thread];
    }
    let column = p.first_column + thread % p.columns;
    let plane = column / p.points * p.groups * p.filters + first_filter;
    output_store(p.output_base + plane * p.points + column % p.points, p.points, count, encode4(OUTPUT, sum));
}
