// Resize of a tensor [planes, z, y, x, channels]. A thread takes one element in each of PLANES planes.
//
//     for z, y, x in the lists of its three coordinates:
//         for plane in planes:
//             output[plane] += z.weight * y.weight * x.weight * input[plane, z.index, y.index, x.index, channel]
//
// 1. The planes share the taps, and their loads are in flight together.
// 2. Where all lists of an axis have one small length, it is a constant, and the loop unrolls.
//
// The table has the lists of z, then y, then x. An empty one marks an extrapolated element.
//
// Constants: INPUT, the element type; COPIES, if each list has one tap whose bits are wanted; ROUNDS, if
// integers go to the nearest one. Otherwise they are truncated, after `p.nudge` has kept flat areas flat.
// LIST_LEN, the length of each axis's lists or else 0; DEEP, if there is a z axis; INTERLEAVED, if there
// are several channels.

struct List {
    start: u32,
    len: u32,
}

fn list_of(number: u32, len: u32) -> List {
    let start = list_start(number);
    return List(start, select(len, (list_end(number) - start) / TAP_WORDS, len == 0u));
}

fn finish(sum: f32) -> u32 {
    let whole = select(trunc(sum * p.nudge), round(sum), ROUNDS);
    return encode(INPUT, select(sum, whole, INPUT >= U8));
}

fn run(thread: u32) {
    let size = p.output_size;
    let channels = select(1u, p.channels, INTERLEAVED);
    let pixel = thread / channels;
    let row = pixel / size.x;
    let slice = row / size.y;
    let share = select(slice, slice / size.z, DEEP);
    let zs = list_of(select(0u, slice - share * size.z, DEEP), LIST_LEN.z);
    let ys = list_of(size.z + row - slice * size.y, LIST_LEN.y);
    let xs = list_of(size.z + size.y + pixel - row * size.x, LIST_LEN.x);

    let first = share * PLANES;
    let last = p.planes - 1u - first;
    let input_plane = p.input_size.x * p.input_size.y * p.input_size.z * channels;
    let start = p.input_base + first * input_plane + thread - pixel * channels;
    var sums: array<f32, PLANES>;
    var bits: array<u32, PLANES>;
    for (var k = 0u; k < zs.len; k++) {
        let z = zs.start + k * TAP_WORDS;
        for (var j = 0u; j < ys.len; j++) {
            let y = ys.start + j * TAP_WORDS;
            let source_row = select(0u, tap_index(z), DEEP) * p.input_size.y + tap_index(y);
            for (var i = 0u; i < xs.len; i++) {
                let x = xs.start + i * TAP_WORDS;
                let source = start + (source_row * p.input_size.x + tap_index(x)) * channels;
                let weight = select(1.0, tap_weight(z), DEEP) * tap_weight(y) * tap_weight(x);
                for (var plane = 0u; plane < PLANES; plane++) {
                    bits[plane] = input_bits(source + min(plane, last) * input_plane);
                    sums[plane] += weight * decode(INPUT, bits[plane]);
                }
            }
        }
    }

    let is_extrapolated = zs.len == 0u || ys.len == 0u || xs.len == 0u;
    let output_plane = size.x * size.y * size.z * channels;
    let at = p.output_base + thread + (first - share) * output_plane;
    for (var plane = 0u; plane < PLANES; plane++) {
        if plane <= last {
            let element = select(finish(sums[plane]), bits[plane], COPIES);
            output_put(at + plane * output_plane, select(element, p.extrapolated, is_extrapolated));
        }
    }
}
