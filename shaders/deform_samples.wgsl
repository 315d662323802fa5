// The samples that DeformConv's filters weigh. Those of a point are numbered by tap, then by channel.
//
//     at = point * STRIDE + tap * DILATION - pad + offsets[tap, point]
//     samples[tap, channel] = mask[tap, point] * interpolate(image[channel], at)
//
// Corners are kept while the tap and the offset group stay the same.
//
// Constants: INPUT, the element type; AXES; KERNEL, STRIDE and DILATION, with x innermost; MASK, if there
// is one; TOGETHER, if every four samples in a row have the same corners.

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
        scale = decode(INPUT, mask_bits(p.mask_base + plane * points + point));
    }
    var position = origin;
    for (var axis = 0u; axis < AXES; axis++) {
        let offset = decode(INPUT, offsets_bits(p.offsets_base + (plane * AXES + AXES - 1u - axis) * points + point));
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

// One point of one item, with the corners that it has needed last.
struct Sampler {
    item: u32,
    point: u32,
    window: vec3<f32>,
    plane: u32,
    corners: Corners,
}

// A column is a point, counted across items.
fn sampler_of(column: u32) -> Sampler {
    let size = vec3(p.output_size.x, p.output_size.y, p.output_size.z);
    let point = column % points_per_item();
    let window = vec3<f32>(coordinates(point, size)) * vec3<f32>(STRIDE) - vec3<f32>(vec3(p.pad.x, p.pad.y, p.pad.z));
    return Sampler(column / points_per_item(), point, window, OUTSIDE, Corners());
}

fn points_per_item() -> u32 {
    return p.output_size.x * p.output_size.y * p.output_size.z;
}

// Sample `number` in lane 0, and with TOGETHER the next three beside it.
fn take_sample(state: ptr<function, Sampler>, group: u32, number: u32) -> vec4<f32> {
    let tap = number / p.group_channels;
    let channel = group * p.group_channels + number - tap * p.group_channels;
    let plane = ((*state).item * p.offset_groups + channel / p.offset_channels) * TAPS + tap;
    if plane != (*state).plane {
        let origin = (*state).window + vec3<f32>(coordinates(tap, KERNEL)) * vec3<f32>(DILATION);
        (*state).corners = find_corners(origin, plane, (*state).point, points_per_item());
        (*state).plane = plane;
    }
    let start = p.image.base + (*state).item * p.image.item + channel / 4u * p.image.pack + channel % 4u * p.image.channel;
    var sum = vec4(0.0);
    for (var corner = 0u; corner < CORNERS; corner++) {
        let pixel = (*state).corners.pixels[corner];
        let bits = image_load(start + select(pixel, 0u, pixel == OUTSIDE) * p.image.pixel, p.image.channel, select(1u, 4u, TOGETHER));
        sum += (*state).corners.weights[corner] * decode4(INPUT, select(bits, vec4(0u), pixel == OUTSIDE));
    }
    return sum;
}

// Four samples from `first` on. Those past the last are 0.
fn take_samples(state: ptr<function, Sampler>, group: u32, first: u32) -> vec4<f32> {
    let last = TAPS * p.group_channels - 1u;
    var four = take_sample(state, group, min(first, last - select(0u, 3u, TOGETHER)));
    for (var lane = 1u; lane < select(4u, 1u, TOGETHER); lane++) {
        four[lane] = take_sample(state, group, min(first + lane, last)).x;
    }
    return select(vec4(0.0), four, first + vec4(0u, 1u, 2u, 3u) <= vec4(last));
}
