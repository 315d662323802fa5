// Packs, unpacks, or reshapes from one packed shape to another. A thread gathers four elements and
// writes them as whole words: a texel, or a run of a planar tensor.
//
// Constants: FROM_PACKED; TO_PACKED.

struct Parameters {
    launch: Launch,
    len: u32,
    input_channels: u32,
    input_pixels: u32,
    output_channels: u32,
    output_pixels: u32,
}

// The element at `flat` in row-major order.
fn element(flat: u32) -> u32 {
    if !FROM_PACKED {
        return input_bits(flat);
    }
    let plane = flat / p.input_pixels;
    let channel = plane % p.input_channels;
    let group = plane / p.input_channels * ((p.input_channels + 3u) / 4u) + channel / 4u;
    return input_bits((group * p.input_pixels + flat % p.input_pixels) * 4u + channel % 4u);
}

fn run(thread: u32) {
    var first = 4u * thread;
    var step = 1u;
    var count = p.len - first;
    if TO_PACKED {
        let groups = (p.output_channels + 3u) / 4u;
        let group = thread / p.output_pixels;
        let channel = group % groups * 4u;
        first = (group / groups * p.output_channels + channel) * p.output_pixels + thread % p.output_pixels;
        step = p.output_pixels;
        count = p.output_channels - channel;
    }
    var bits = vec4(0u);
    for (var lane = 0u; lane < 4u; lane++) {
        bits[lane] = element(first + min(lane, count - 1u) * step);
    }
    output_store(4u * thread, 1u, 4u, bits);
}
