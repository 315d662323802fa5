// Copies a tensor to pack4, from pack4, or from one pack4 shape to another.
//
//     for element in output:
//         output[element] = input[the element with the same row-major position]
//
// A thread gathers four neighbouring elements of the output: a pack, or four in row-major order. They
// fill whole words whatever their size, so no write has to be atomic.
//
// Constants: FROM_PACK4; TO_PACK4.

// The element at `flat` in row-major order.
fn element(flat: u32) -> u32 {
    if !FROM_PACK4 {
        return input_bits(flat);
    }
    let plane = flat / p.input.pixels;
    let channel = plane % p.input.channels;
    let pack = plane / p.input.channels * ((p.input.channels + 3u) / 4u) + channel / 4u;
    return input_bits((pack * p.input.pixels + flat % p.input.pixels) * 4u + channel % 4u);
}

fn run(thread: u32) {
    var first = 4u * thread;
    var step = 1u;
    var count = p.len - first;
    if TO_PACK4 {
        let packs = (p.output.channels + 3u) / 4u;
        let pack = thread / p.output.pixels;
        let channel = pack % packs * 4u;
        first = (pack / packs * p.output.channels + channel) * p.output.pixels + thread % p.output.pixels;
        step = p.output.pixels;
        count = p.output.channels - channel;
    }
    var bits = vec4(0u);
    for (var lane = 0u; lane < 4u; lane++) {
        bits[lane] = element(first + min(lane, count - 1u) * step);
    }
    output_store(4u * thread, 1u, 4u, bits);
}
