// DeformConv. A thread takes one point, for one pack of filters.
//
//     for tap in KERNEL, for channel in the filters' group:
//         at = point * STRIDE + tap * DILATION - pad + offsets[tap, point]
//         output[filters, point] += weights[filters, channel, tap] * mask[tap, point] * sample(image[channel], at)
//
// Corners are found once for all the channels of an offset group.
//
// Constants: INPUT, the element type; AXES; KERNEL, STRIDE and DILATION, with x innermost; BIAS and MASK, if
// there is one. `p.filters` counts those of one group.

const CORNERS = 1u << AXES;
const TAPS = KERNEL.x * KERNEL.y * KERNEL.z;
const OUTSIDE = 0xffffffffu;

struct Corners {
    pixels: array<u32, CORNERS>,
    weights: array<f32, CORNERS>,
}

fn coordinates(index: u32, size: vec3<u32>) -> vec3<u32> {
    return vec3(index % size.x, index / size.x % size.y, index / size.x / size.y);
}

// `plane` is that of the mask. The offsets have one for each axis in its place, outermost first.
fn find_corners(origin: vec3<f32>, plane: u32, point: u32, points: u32) -> Corners {
    let size = vec3(p.input_size.x, p.input_size.y, p.input_size.z);
    var scale = 1.0;
    if MASK {
        scale = decode(INPUT, mask_bits(p.base.mask + plane * points + point));
    }
    var position = origin;
    for (var axis = 0u; axis < AXES; axis++) {
        let offset = decode(INPUT, offsets_bits(p.base.offsets + (plane * AXES + AXES - 1u - axis) * points + point));
        scale = select(scale, nan(), is_nan(offset));
        position[axis] = select(-2.0, clamp(position[axis] + offset, -2.0, f32(size[axis])), is_finite(offset));
    }
    let low = floor(position);
    var corners: Corners;
    for (var corner = 0u; corner < CORNERS; corner++) {
        let step = (vec3(corner) >> vec3(0u, 1u, 2u)) & vec3(1u);
        // Coordinates before the image wrap around, to beyond any size.
        let at = bitcast<vec3<u32>>(vec3<i32>(low)) + step;
        let shares = select(1.0 - (position - low), position - low, step == vec3(1u));
        corners.pixels[corner] = select(OUTSIDE, (at.z * size.y + at.y) * size.x + at.x, all(at < size));
        corners.weights[corner] = scale * shares.x * shares.y * shares.z;
    }
    return corners;
}

fn run(thread: u32) {
    let output_size = vec3(p.output_size.x, p.output_size.y, p.output_size.z);
    let points = output_size.x * output_size.y * output_size.z;
    let pixels = p.input_size.x * p.input_size.y * p.input_size.z;
    let packs = (p.filters + 3u) / 4u;
    let point = thread % points;
    let pack = thread / points % packs;
    let group = thread / points / packs % p.groups;
    let item = thread / points / packs / p.groups;
    let first_filter = group * p.filters + 4u * pack;
    let count = p.filters - 4u * pack;
    let width = p.channels / p.groups;
    let offset_width = p.channels / p.offset_groups;
    let window = vec3<f32>(coordinates(point, output_size)) * vec3<f32>(STRIDE) - vec3<f32>(vec3(p.pad.x, p.pad.y, p.pad.z));

    var sums = vec4(0.0);
    if BIAS {
        sums = decode4(INPUT, bias_load(p.base.bias + first_filter, 1u, count));
    }
    var corners: Corners;
    for (var sample = 0u; sample < TAPS * width; sample++) {
        let tap = sample / width;
        let channel = group * width + sample % width;
        if sample % width == 0u || channel % offset_width == 0u {
            let origin = window + vec3<f32>(coordinates(tap, KERNEL)) * vec3<f32>(DILATION);
            corners = find_corners(origin, (item * p.offset_groups + channel / offset_width) * TAPS + tap, point, points);
        }
        let plane = p.base.image + (item * p.channels + channel) * pixels;
        var value = 0.0;
        for (var corner = 0u; corner < CORNERS; corner++) {
            let is_inside = corners.pixels[corner] != OUTSIDE;
            let bits = image_bits(plane + select(0u, corners.pixels[corner], is_inside));
            value += corners.weights[corner] * decode(INPUT, select(0u, bits, is_inside));
        }
        let at = p.base.weights + (first_filter * width + sample % width) * TAPS + tap;
        sums += value * decode4(INPUT, weights_load(at, width * TAPS, count));
    }
    let start = p.base.output + (item * p.groups * p.filters + first_filter) * points + point;
    output_store(start, points, count, encode4(INPUT, sums));
}
