// Division that rounds as the CPU's does. A driver's may be off by 2.5 ULP, which is enough for
// `nearest` to pick another pixel.
//
//     steps = about mantissa(a) * 2^23 / mantissa(b), from the driver
//     remainder = mantissa(a) * 2^23 - steps * mantissa(b), in integers
//     move steps until the remainder is at most half of mantissa(b)
//
// 1. The remainder is small, so the low 32 bits of the products are enough.
// 2. A quotient of two floats is never halfway between two others, so there is no tie to break.

// The only division of floats in any shader, which the host checks. v3dv, panvk and turnip divide
// this way by themselves, so every test runs with their error.
fn estimate_quotient(a: f32, b: f32) -> f32 {
    return a * rounded(1.0 / b);
}

// Where an operand or the quotient is 0, subnormal or not finite, it is the estimate.
fn divide(a: f32, b: f32) -> f32 {
    const ONE = 1u << 23u;
    let exponents = vec2(magnitude(a), magnitude(b)) >> vec2(23u);
    let divisor = magnitude(b) % ONE + ONE;
    let mantissa = magnitude(a) % ONE + ONE;
    let shift = select(0u, 1u, mantissa < divisor);
    let dividend = mantissa << shift;
    let exponent = exponents.x + 127u - exponents.y - shift;

    var steps = u32(estimate_quotient(f32(dividend), f32(divisor)) * f32(ONE));
    let excess = bitcast<i32>(dividend * ONE - steps * divisor);
    steps += bitcast<u32>(i32(round(estimate_quotient(f32(excess), f32(divisor)))));
    let twice_remainder = 2 * bitcast<i32>(dividend * ONE - steps * divisor);
    steps += u32(twice_remainder > i32(divisor)) - u32(-twice_remainder > i32(divisor));

    let sign = (bitcast<u32>(a) ^ bitcast<u32>(b)) & 0x80000000u;
    let exact = bitcast<f32>(sign | ((exponent - 1u) * ONE + steps));
    let is_normal = all(vec3(exponents, exponent) - 1u < vec3(254u));
    return select(estimate_quotient(a, b), exact, is_normal);
}
