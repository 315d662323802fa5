// MaxUnpool. A thread takes one value.
//
//     output[..] = background
//     for position in values:
//         output[destination(indices[position])] = values[position]
//
// 1. After a pooling by 2, each value lands in its own window. EXPAND assumes so, and writes whole
//    windows in one pass. If a value belongs elsewhere it sets `failed`, and the host starts again
//    with the two other stages.
// 2. Of several values with one destination, the last has to win. CLAIM finds it with an atomic
//    maximum of positions, and WRITE then stores only the winners.
// 3. An index is an i64, which is read as two words since shaders may lack 64-bit integers.
//
// Constants: STAGE; AXES, for EXPAND; and what an index means: COUNTS_PER_PLANE, from the start of
// the value's plane; WRAPS, from the end if negative; STAYS_IN_PLANE, never outside that plane.

const EXPAND = 0u;
const CLAIM = 1u;
const WRITE = 2u;

const INVALID = 0xffffffffu;

// The element of the output that an index names, or INVALID.
// Sizes are below 2^30, so no sum here wraps.
fn destination(position: u32, words: vec2<u32>) -> u32 {
    let index = bitcast<i32>(words.x);
    if bitcast<i32>(words.y) != index >> 31u || index < -0x7ffffffe || index >= 0x40000000 {
        return INVALID;
    }
    let plane_start = select(0u, position / p.input_plane * p.output_plane, COUNTS_PER_PLANE);
    let len = i32(select(p.output_len, p.output_plane, STAYS_IN_PLANE));
    var at = index + select(i32(plane_start), 0, STAYS_IN_PLANE);
    at += select(0, len, WRAPS && at < 0);
    return select(INVALID, u32(at) + select(0u, plane_start, STAYS_IN_PLANE), at >= 0 && at < len);
}

fn run(thread: u32) {
    let position = p.first_value + thread;
    let wanted = destination(position, indices[p.indices_base + thread]);
    if STAGE == EXPAND {
        let within = position % p.input_plane;
        let row = within / p.input_size.x;
        let corner = position / p.input_plane * p.output_plane
            + 2u * ((row / p.input_size.y * p.output_size.y + row % p.input_size.y) * p.output_size.x + within % p.input_size.x);
        let value = values_bits(p.values_base + thread);
        var placed = false;
        for (var tap = 0u; tap < 1u << AXES; tap++) {
            let at = corner + (tap / 4u * p.output_size.y + tap / 2u % 2u) * p.output_size.x + tap % 2u;
            output_put(p.output_base + at - p.first_target, select(p.background, value, at == wanted));
            placed = placed || at == wanted;
        }
        if !placed {
            atomicStore(&failed[0], 1u);
        }
    } else if wanted == INVALID {
        if STAGE == CLAIM {
            atomicStore(&failed[0], 1u);
        }
    } else if wanted - p.first_target < p.targets {
        let at = wanted - p.first_target;
        if STAGE == CLAIM {
            atomicMax(&claims[at], position + 1u);
        } else if atomicLoad(&claims[at]) == position + 1u {
            output_put(p.output_base + at, values_bits(p.values_base + thread));
        }
    }
}
