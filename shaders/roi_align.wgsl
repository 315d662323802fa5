// RoiAlign. A thread takes one bin, for one pack of channels.
//
//     for y, row_weight in rows[box, bin.y]:
//         for x, column_weight in columns[box, bin.x]:
//             output[box, bin] += row_weight * column_weight * input[item[box], y, x]
//
// The table has the items of all boxes, then their rows, then their columns.
//
// Constants: INPUT, the element type; MAX, if the largest term is wanted in place of the sum.

// A NaN wins over any number.
fn larger(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    let a_is_nan = (bitcast<vec4<u32>>(a) & vec4(0x7fffffffu)) > vec4(0x7f800000u);
    let b_is_nan = (bitcast<vec4<u32>>(b) & vec4(0x7fffffffu)) > vec4(0x7f800000u);
    return select(a, b, b_is_nan | ((b > a) & !a_is_nan));
}

fn run(thread: u32) {
    let bins = p.output.height * p.output.width;
    let packs = (p.channels + 3u) / 4u;
    let bin = thread % bins;
    let channel = 4u * (thread / bins % packs);
    let box = thread / bins / packs;
    let count = p.channels - channel;
    let rows = p.boxes + box * p.output.height + bin / p.output.width;
    let columns = p.boxes * (1u + p.output.height) + box * p.output.width + bin % p.output.width;
    let plane = p.input.base + (tap_index(list_start(box)) * p.channels + channel) * p.input.plane;

    var result = vec4(0.0);
    var is_first = true;
    for (var row = list_start(rows); row < list_end(rows); row += TAP_WORDS) {
        for (var column = list_start(columns); column < list_end(columns); column += TAP_WORDS) {
            let bits = input_load(plane + tap_index(row) * p.pitch + tap_index(column), p.input.plane, count);
            let term = decode4(INPUT, bits) * (tap_weight(row) * tap_weight(column));
            result = select(result + term, select(larger(result, term), term, is_first), MAX);
            is_first = false;
        }
    }
    output_store(p.output.base + (box * p.channels + channel) * bins + bin, bins, count, encode4(INPUT, result));
}
