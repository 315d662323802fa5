// MaxPool, with or without indices. A thread takes ROWS windows, one below the other, for LANES
// channels.
//
//     for z in KERNEL.z, for line in the LINES that the windows cover:
//         best = the first maximum of the KERNEL.x taps in that line
//         for window in the windows that have the line:
//             maxima[window] = the first maximum of maxima[window] and best
//
// 1. Values are compared as integer ranks and copied as bits, so that the result does not depend on
//    how a driver treats NaN and subnormals.
// 2. Coordinates are unsigned. Those before the input wrap around on purpose, so one comparison
//    finds the padding on both sides.
// 3. A tap in the padding loads pixel 0 and is then ignored, so the loop has no branch.
// 4. Windows that overlap share the maxima of their lines.
//
// Constants: INPUT, the element type; KERNEL, STRIDE and DILATION, with x innermost; PADDED, if any
// window reaches the padding; INDICES, if they are wanted; ROWS; LINES, which are LINE_STEP apart;
// DEEP, if there is a z axis; ONE_ITEM, which spares a division.

const NO_RANK = -0x7fffffff;
const SIGN = select(0x8000u, 0x80000000u, INPUT == F32);
const INFINITY = select(0x7c00u, 0x7f800000u, INPUT == F32);

// Without indices, the maximum is tract's: it skips NaN and is never below the lowest finite value.
const EMPTY = select(array(0xff7fffffu, 0xfbffu, 0u, 0x80u)[INPUT], array(0xff800000u, 0xfc00u, 0u, 0x80u)[INPUT], INDICES);

struct Best {
    bits: vec4<u32>,
    rank: vec4<i32>,
    position: vec4<u32>,
}

// An integer that orders as the value does, with -0 equal to 0. Without INDICES, NaN is lowest. With
// them it is highest, and the NaN of a later tap is higher still.
fn rank(bits: vec4<u32>, tap: u32) -> vec4<i32> {
    if INPUT >= U8 {
        return vec4<i32>(bits ^ vec4(select(0u, 0x80u, INPUT == I8)));
    }
    let size = bitcast<vec4<i32>>(bits & vec4(SIGN - 1u));
    let of_nan = select(NO_RANK, i32(INFINITY + 1u + tap), INDICES);
    return select(select(size, -size, bits >= vec4(SIGN)), vec4(of_nan), size > vec4(i32(INFINITY)));
}

fn first_maximum(a: Best, b: Best, is_real: bool) -> Best {
    let wins = (b.rank > a.rank) & vec4(is_real);
    return Best(select(a.bits, b.bits, wins), select(a.rank, b.rank, wins), select(a.position, b.position, wins));
}

fn run(thread: u32) {
    let size = vec3(p.input_size.x, p.input_size.y, p.input_size.z);
    let bands = (p.output_size.y + ROWS - 1u) / ROWS;
    let packs = (p.channels + LANES - 1u) / LANES;
    let band = thread / p.output_size.x;
    let slice = band / bands;
    let volume = select(slice, slice / p.output_size.z, DEEP);
    let item = select(volume / packs, 0u, ONE_ITEM);
    let channel = LANES * (volume - item * packs);
    let count = p.channels - channel;
    let first = vec3(thread - band * p.output_size.x, (band - slice * bands) * ROWS, select(0u, slice - volume * p.output_size.z, DEEP));
    let origin = first * STRIDE - vec3(p.pad.x, p.pad.y, p.pad.z);
    let start = p.input.base + item * p.input.item + channel / 4u * p.input.pack + channel % 4u * p.input.channel;

    let none = Best(vec4(EMPTY), select(rank(vec4(EMPTY), 0u), vec4(NO_RANK), INDICES), vec4(0u));
    var maxima: array<Best, ROWS>;
    for (var row = 0u; row < ROWS; row++) {
        maxima[row] = none;
    }
    for (var z = 0u; z < KERNEL.z; z++) {
        for (var line = 0u; line < LINES; line++) {
            // A lone window has no one to share with.
            var best = none;
            if ROWS == 1u {
                best = maxima[0];
            }
            for (var x = 0u; x < KERNEL.x; x++) {
                let at = origin + vec3(x * DILATION.x, line * LINE_STEP, z * DILATION.z);
                let is_real = select(ROWS == 1u || at.y < size.y, all(at < size), PADDED);
                let pixel = select(0u, (at.z * size.y + at.y) * size.x + at.x, is_real);
                let bits = input_load(start + pixel * p.input.pixel, p.input.channel, count);
                let position = at.x * p.index_step.x + at.y * p.index_step.y + at.z * p.index_step.z;
                best = first_maximum(best, Best(bits, rank(bits, (z * LINES + line) * KERNEL.x + x), vec4(position)), is_real);
            }
            if ROWS == 1u {
                maxima[0] = best;
                continue;
            }
            for (var row = 0u; row < ROWS; row++) {
                let y = line * LINE_STEP - row * STRIDE.y;
                maxima[row] = first_maximum(maxima[row], best, y % DILATION.y == 0u && y < KERNEL.y * DILATION.y);
            }
        }
    }

    let windows = p.output_size.x * p.output_size.y * p.output_size.z;
    let output_start = p.output.base + item * p.output.item + channel / 4u * p.output.pack + channel % 4u * p.output.channel;
    for (var row = 0u; row < ROWS; row++) {
        if row > 0u && first.y + row >= p.output_size.y {
            break;
        }
        let best = maxima[row];
        let window = (first.z * p.output_size.y + first.y + row) * p.output_size.x + first.x;
        output_store(output_start + window * p.output.pixel, p.output.channel, count, best.bits);
        for (var lane = 0u; lane < LANES; lane++) {
            let plane = item * p.channels + channel + lane;
            if INDICES && lane < count {
                let index = vec2((p.first_plane + plane) * p.plane_step + best.position[lane], 0u);
                indices[p.indices_base + plane * windows + window] = select(index, vec2(0xffffffffu), best.rank[lane] == NO_RANK);
            }
        }
    }
}
