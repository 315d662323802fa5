// Shared by every shader, which defines `run(thread)`. The host adds:
//
// - constants, which specialize the shader. LANES is the most channels that a pack really holds;
// - the parameters `p`, as the shader's launcher in src/vulkan names them;
// - each buffer, with its accessors from access/.
//
// A pack is four channels of one pixel. Elements travel as their bits, each in a u32.

const F32 = 0u;
const F16 = 1u;
const U8 = 2u;
const I8 = 3u;

// Forces a value to be rounded to f32. Drivers may otherwise fuse a multiplication into the next
// addition, and a coordinate between two pixels could then pick another one than on the CPU.
// `p.launch.zero` is a 0 that the compiler cannot see.
fn rounded(value: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(value) ^ p.launch.zero);
}

// Drivers may also assume that floats are finite, so these only look at bits.
fn magnitude(value: f32) -> u32 {
    return bitcast<u32>(value) & 0x7fffffffu;
}

fn zero_to_one(value: f32) -> f32 {
    return select(value, 1.0, magnitude(value) == 0u);
}

fn is_nan(value: f32) -> bool {
    return magnitude(value) > 0x7f800000u;
}

fn is_finite(value: f32) -> bool {
    return magnitude(value) < 0x7f800000u;
}

fn nan() -> f32 {
    return bitcast<f32>(0x7fc00000u | p.launch.zero);
}

// `q` is the inverse scale, the lowest and the highest step, and the scale.
fn quantize(values: vec4<f32>, q: vec4<f32>) -> vec4<f32> {
    let is_number = (bitcast<vec4<u32>>(values) & vec4(0x7fffffffu)) <= vec4(0x7f800000u);
    let steps = round(select(vec4(0.0), values, is_number) * q.x);
    return bitcast<vec4<f32>>(bitcast<vec4<u32>>(clamp(steps, q.yyyy, q.zzzz) * q.w) | vec4(p.launch.zero));
}

fn decode(kind: u32, bits: u32) -> f32 {
    switch kind {
        case F32: { return bitcast<f32>(bits); }
        case F16: { return unpack2x16float(bits).x; }
        case U8: { return f32(bits); }
        default: { return f32(extractBits(bitcast<i32>(bits), 0u, 8u)); }
    }
}

fn decode4(kind: u32, bits: vec4<u32>) -> vec4<f32> {
    return vec4(decode(kind, bits.x), decode(kind, bits.y), decode(kind, bits.z), decode(kind, bits.w));
}

// For an integer type, the value has to be whole already. It saturates.
fn encode(kind: u32, value: f32) -> u32 {
    switch kind {
        case F32: { return bitcast<u32>(value); }
        case F16: { return half_bits(value); }
        case U8: { return u32(clamp(value, 0.0, 255.0)); }
        default: { return bitcast<u32>(i32(clamp(value, -128.0, 127.0))) & 0xffu; }
    }
}

fn encode4(kind: u32, values: vec4<f32>) -> vec4<u32> {
    return vec4(encode(kind, values.x), encode(kind, values.y), encode(kind, values.z), encode(kind, values.w));
}

// Rounds to the nearest f16 by hand: `pack2x16float` leaves its rounding and its overflow to the driver.
fn half_bits(value: f32) -> u32 {
    let bits = magnitude(value);
    let rebiased = bits - 0x38000000u;
    let normal = min((rebiased + 0xfffu + ((rebiased >> 13u) & 1u)) >> 13u, 0x7c00u);
    let subnormal = u32(round(bitcast<f32>(min(bits, 0x38800000u)) * 16777216.0));
    let number = select(normal, subnormal, bits < 0x38800000u);
    return select(number, 0x7e00u, is_nan(value)) | ((bitcast<u32>(value) >> 16u) & 0x8000u);
}

// Between a pack as it is stored, with elements of 4, 2 or 1 bytes, and an element in each lane.
fn split_4(pack: vec4<u32>) -> vec4<u32> {
    return pack;
}

fn split_2(pack: vec2<u32>) -> vec4<u32> {
    return (pack.xxyy >> vec4(0u, 16u, 0u, 16u)) & vec4(0xffffu);
}

fn split_1(pack: u32) -> vec4<u32> {
    return (vec4(pack) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu);
}

fn join_4(bits: vec4<u32>) -> vec4<u32> {
    return bits;
}

fn join_2(bits: vec4<u32>) -> vec2<u32> {
    return bits.xz | (bits.yw << vec2(16u));
}

fn join_1(bits: vec4<u32>) -> u32 {
    return bits.x | (bits.y << 8u) | (bits.z << 16u) | (bits.w << 24u);
}

@compute @workgroup_size(WORKGROUP_THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let thread = p.launch.first + id.x;
    if thread < p.launch.end {
        run(thread);
    }
}
