// MaxPool, with or without indices. A thread takes one window, for one pack of channels.
//
//     for tap in KERNEL:
//         at = window * STRIDE + tap * DILATION - pad
//         if at is in the input and input[at] > best:
//             best, index = input[at], at
//
// 1. Values are compared as integer ranks and copied as bits, so that the result does not depend on
//    how a driver treats NaN and subnormals.
// 2. Coordinates are unsigned. Those before the input wrap around on purpose, so one comparison
//    finds the padding on both sides.
// 3. A tap in the padding loads pixel 0 and is then ignored, so the loop has no branch.
//
// Constants: INPUT, the element type; KERNEL, STRIDE and DILATION, with x innermost; PADDED, if any
// window reaches the padding; INDICES, if they are wanted.

const NAN_RANK = 0x7fffffff;
const NO_RANK = -0x7fffffff;

// An integer that orders as the value does, with -0 equal to 0. NaN is highest with INDICES, and
// lowest without.
fn rank(bits: u32) -> i32 {
    if INPUT >= U8 {
        return i32(bits ^ select(0u, 0x80u, INPUT == I8));
    }
    const SIGN = select(0x8000u, 0x80000000u, INPUT == F32);
    const INFINITY = select(0x7c00u, 0x7f800000u, INPUT == F32);
    let size = bits & (SIGN - 1u);
    return select(select(i32(size), -i32(size), bits >= SIGN), select(NO_RANK, NAN_RANK, INDICES), size > INFINITY);
}

fn run(thread: u32) {
    let windows = p.output_size.x * p.output_size.y * p.output_size.z;
    let packs = (p.channels + 3u) / 4u;
    let window = thread % windows;
    let item = thread / windows / packs;
    let pack = thread / windows % packs;
    let count = p.channels - 4u * pack;
    let row = window / p.output_size.x;
    let size = vec3(p.input_size.x, p.input_size.y, p.input_size.z);
    // Coordinates in the padding wrap around, to beyond any size.
    let origin = vec3(window % p.output_size.x, row % p.output_size.y, row / p.output_size.y) * STRIDE - vec3(p.pad.x, p.pad.y, p.pad.z);
    let start = p.input.base + item * p.input.item + pack * p.input.pack;

    // Without indices, the maximum is tract's: it skips NaN and is never below the lowest finite value.
    const EMPTY = select(array(0xff7fffffu, 0xfbffu, 0u, 0x80u)[INPUT], array(0xff800000u, 0xfc00u, 0u, 0x80u)[INPUT], INDICES);
    var best = vec4(EMPTY);
    var ranks = vec4(select(rank(EMPTY), NO_RANK, INDICES));
    var positions = vec4(0u);
    for (var z = 0u; z < KERNEL.z; z++) {
        for (var y = 0u; y < KERNEL.y; y++) {
            for (var x = 0u; x < KERNEL.x; x++) {
                let at = origin + vec3(x, y, z) * DILATION;
                let real = !PADDED || all(at < size);
                let pixel = select(0u, (at.z * size.y + at.y) * size.x + at.x, real);
                let bits = input_load(start + pixel * p.input.pixel, p.input.channel, count);
                let next = vec4(rank(bits.x), rank(bits.y), rank(bits.z), rank(bits.w));
                let wins = ((next > ranks) | (next == vec4(NAN_RANK))) & vec4(real);
                best = select(best, bits, wins);
                ranks = select(ranks, next, wins);
                positions = select(positions, vec4(at.x * p.index_step.x + at.y * p.index_step.y + at.z * p.index_step.z), wins);
            }
        }
    }
    output_store(p.output.base + item * p.output.item + pack * p.output.pack + window * p.output.pixel, p.output.channel, count, best);
    for (var lane = 0u; lane < LANES; lane++) {
        let plane = item * p.channels + 4u * pack + lane;
        if INDICES && lane < count {
            let index = vec2((p.first_plane + plane) * p.plane_step + positions[lane], 0u);
            indices[p.indices_base + plane * windows + window] = select(index, vec2(0xffffffffu), ranks[lane] == NO_RANK);
        }
    }
}
