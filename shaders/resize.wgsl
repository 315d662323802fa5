// Resize of a tensor [planes, z, y, x, channels]. A thread takes one element.
//
//     for z, y, x in the lists of its three coordinates:
//         output += z.weight * y.weight * x.weight * input[plane, z.index, y.index, x.index, channel]
//
// The table has the lists of z, then y, then x. An empty one marks an extrapolated element.
//
// Constants: INPUT, the element type; COPIES, if each list has one tap whose bits are wanted; ROUNDS, if
// integers go to the nearest one. Otherwise they are truncated, after `p.nudge` has kept flat areas flat.

fn element(thread: u32) -> u32 {
    let size = p.output_size;
    let pixel = thread / p.channels;
    let row = pixel / size.x;
    let slice = row / size.y;
    let zs = slice % size.z;
    let ys = size.z + row % size.y;
    let xs = size.z + size.y + pixel % size.x;
    if is_empty(zs) || is_empty(ys) || is_empty(xs) {
        return p.extrapolated;
    }
    var sum = 0.0;
    for (var z = list_start(zs); z < list_end(zs); z += TAP_WORDS) {
        for (var y = list_start(ys); y < list_end(ys); y += TAP_WORDS) {
            let source_row = (slice / size.z * p.input_size.z + tap_index(z)) * p.input_size.y + tap_index(y);
            for (var x = list_start(xs); x < list_end(xs); x += TAP_WORDS) {
                let source = source_row * p.input_size.x + tap_index(x);
                let bits = input_bits(p.input_base + source * p.channels + thread % p.channels);
                if COPIES {
                    return bits;
                }
                sum += tap_weight(z) * tap_weight(y) * tap_weight(x) * decode(INPUT, bits);
            }
        }
    }
    let whole = select(trunc(sum * p.nudge), round(sum), ROUNDS);
    return encode(INPUT, select(sum, whole, INPUT >= U8));
}

fn run(thread: u32) {
    output_put(p.output_base + thread, element(thread));
}
