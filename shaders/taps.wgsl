// Turns a point into taps, for sampling and for its gradients. A tap is a pixel and its weight.
//
//     for axis in axes:
//         position = pad(unnormalize(grid_value(axis, point)))
//         taps[axis] = the 1, 2 or 4 pixels around position
//     a corner takes one tap from each axis, and multiplies their weights
//
// Constants: AXES; TAPS per axis; PADDING; ALIGN_CORNERS; PROPAGATES_NAN.
// Sizes and coordinates are innermost first.

const ZEROS = 0u;
const BORDER = 1u;
const REFLECTION = 2u;

const CUBIC_A = -0.75;
// Stands in for infinity: outside any image, and still finite when multiplied by a size.
const FAR = 1e18;
const CORNERS = TAPS * select(1u, TAPS, AXES > 1u) * select(1u, TAPS, AXES > 2u);

struct AxisTaps {
    present: vec4<bool>,
    // 0 for a tap that is not present.
    pixel: vec4<u32>,
    weight: vec4<f32>,
    // The derivative of the weight by the coordinate.
    slope: vec4<f32>,
    // The coordinate makes the sample NaN.
    undefined: bool,
}

alias Taps = array<AxisTaps, AXES>;

// The position folded into the image, and -1 where that reverses its direction.
fn reflected(position: f32, span: f32) -> vec2<f32> {
    const MARGIN = select(0.5, 0.0, ALIGN_CORNERS);
    let from_edge = rounded(position + MARGIN);
    let period = max(2.0 * span, 1.0);
    let forward = abs(from_edge) - rounded(trunc(abs(from_edge) * divide(1.0, period)) * period);
    let returning = period - forward < forward;
    let folded = abs(select(forward, period - forward, returning));
    return vec2(rounded(folded) - MARGIN, select(1.0, -1.0, returning != (from_edge < 0.0)));
}

fn axis_taps(coordinate: f32, size: u32) -> AxisTaps {
    let last = f32(size - 1u);
    let span = select(f32(size), last, ALIGN_CORNERS);
    let undefined = is_nan(coordinate) || (PADDING == REFLECTION && !is_finite(coordinate));
    // A NaN becomes FAR too.
    let sign = bitcast<u32>(coordinate) & 0x80000000u;
    let bounded = bitcast<f32>(sign | min(magnitude(coordinate), magnitude(FAR)));
    var position = rounded(rounded(bounded + 1.0) * (span * 0.5)) - select(0.5, 0.0, ALIGN_CORNERS);
    if PADDING == ZEROS && ALIGN_CORNERS {
        // A span of 0 would bring infinity into the image.
        position = select(FAR, position, is_finite(coordinate));
    } else if PADDING != ZEROS {
        position = select(position, 0.0, undefined);
    }
    // The derivative of the position by the coordinate.
    var gain = span * 0.5;
    if PADDING == REFLECTION {
        let folded = reflected(position, span);
        // Reflecting could change the last bit of a position that is inside already.
        position = select(folded.x, position, position >= 0.0 && position <= last);
        gain *= folded.y;
    }
    if PADDING != ZEROS && TAPS < 4u {
        gain = select(0.0, gain, position > 0.0 && position < last);
        position = clamp(position, 0.0, last);
    } else {
        // Beyond this, every tap is outside the image already.
        position = clamp(position, -4.0, last + 4.0);
    }

    var taps = AxisTaps(vec4(false), vec4(0u), vec4(1.0), vec4(0.0), undefined && PROPAGATES_NAN);
    var first = floor(position);
    let t = position - first;
    let u = 1.0 - t;
    if TAPS == 1u {
        first = round(position);
    } else if TAPS == 2u {
        taps.weight = vec4(u, t, 0.0, 0.0);
        taps.slope = vec4(-gain, gain, 0.0, 0.0);
    } else {
        first -= 1.0;
        let near = vec2(t, u);
        let inner = ((CUBIC_A + 2.0) * near - (CUBIC_A + 3.0)) * near * near + 1.0;
        let inner_slope = (3.0 * (CUBIC_A + 2.0) * near - 2.0 * (CUBIC_A + 3.0)) * near;
        let outer_slope = CUBIC_A * near.yx * (1.0 - 3.0 * near);
        taps.weight = vec4(CUBIC_A * t * u * u, inner, CUBIC_A * t * u * t);
        taps.slope = gain * vec4(outer_slope.x, inner_slope.x, -inner_slope.y, -outer_slope.y);
    }
    for (var tap = 0u; tap < TAPS; tap++) {
        var pixel = i32(first) + i32(tap);
        if TAPS == 4u && PADDING == REFLECTION {
            pixel = i32(round(reflected(first + f32(tap), span).x));
        }
        if TAPS == 4u && PADDING != ZEROS {
            pixel = clamp(pixel, 0, i32(size) - 1);
        }
        // A negative pixel wraps around. Clamping leaves only the second tap of `linear` outside.
        let is_inside = bitcast<u32>(pixel) < size;
        let is_clamped = TAPS != 2u || tap == 0u;
        let present = select((is_clamped || is_inside) && !taps.undefined, is_inside, PADDING == ZEROS);
        taps.present[tap] = present;
        taps.pixel[tap] = select(0u, bitcast<u32>(pixel), present);
    }
    return taps;
}

fn sizes() -> vec3<u32> {
    return vec3(p.image_size.x, p.image_size.y, p.image_size.z);
}

fn point_taps(point: u32) -> Taps {
    var taps: Taps;
    for (var axis = 0u; axis < AXES; axis++) {
        taps[axis] = axis_taps(grid_value(axis, point), sizes()[axis]);
    }
    return taps;
}

fn is_undefined(taps: Taps) -> bool {
    return taps[0].undefined || taps[AXES / 2u].undefined || taps[AXES - 1u].undefined;
}

struct Corner {
    present: bool,
    pixel: u32,
    weight: f32,
    slopes: vec3<f32>,
}

// One of the CORNERS products of the axes' taps.
fn corner(point: Taps, index: u32) -> Corner {
    var taps = point;
    var product = Corner(true, 0u, 1.0, vec3(1.0));
    var rest = index;
    var stride = 1u;
    for (var axis = 0u; axis < AXES; axis++) {
        let tap = rest % TAPS;
        let weight = taps[axis].weight[tap];
        product.present = product.present && taps[axis].present[tap];
        product.pixel += taps[axis].pixel[tap] * stride;
        product.weight *= weight;
        product.slopes *= select(vec3(weight), vec3(taps[axis].slope[tap]), vec3(0u, 1u, 2u) == vec3(axis));
        rest /= TAPS;
        stride *= sizes()[axis];
    }
    return product;
}
