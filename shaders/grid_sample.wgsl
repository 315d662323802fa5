// GridSample. A thread takes one point, for `packs_per_thread` packs of channels.
//
//     taps = pixels and weights around grid[item, point]
//     for channel in channels:
//         output[item, channel, point] = sum(tap.weight * image[item, channel, tap.pixel] for tap in taps)
//
// 1. The taps are computed once, and serve all the thread's channels.
// 2. Strides are parameters, so one loop serves the planar, channel-last and pack4 layouts. In pack4,
//    a tap is one load for four channels.
// 3. With VERBATIM there is one tap, whose bits are copied without a conversion to f32.
//
// Constants: OUTPUT, the element type; VERBATIM; QUANTIZED, if the output has a scale and a zero point;
// ONE_ITEM and ONE_PACK, which each spare a division.

// The bits to store for a sum.
fn finish(value: f32) -> u32 {
    if OUTPUT < U8 {
        return encode(OUTPUT, value);
    }
    // Weights do not sum to exactly 1, so a flat area of 7 may give 6.9999995, which must not be
    // truncated to 6. A value within the rounding error of a whole number counts as that number.
    let is_whole = abs(value - round(value)) <= abs(value) * f32(4u + CORNERS) * 1.1920929e-7;
    if QUANTIZED {
        let steps = round(select(value, round(value), is_whole) * p.scale);
        return encode(OUTPUT, select(steps, 0.0, is_nan(value)) + p.output_zero);
    }
    return encode(OUTPUT, select(trunc(value), round(value), is_whole));
}

fn run(thread: u32) {
    let share = select(thread / p.all_points, 0u, ONE_PACK);
    let point = thread - share * p.all_points;
    let item = select(point / p.points_per_item, 0u, ONE_ITEM);
    let taps = point_taps(p.first_point + point);
    let first = share * p.packs_per_thread;
    let end = select(min(first + p.packs_per_thread, (p.channels + 3u) / 4u), 1u, ONE_PACK);
    for (var pack = first; pack < end; pack++) {
        let count = p.channels - 4u * pack;
        let start = p.image.base + item * p.image.item + pack * p.image.pack;
        var bits: vec4<u32>;
        if VERBATIM {
            let tap = corner(taps, 0u);
            bits = select(vec4(0u), image_load(start + tap.pixel * p.image.pixel, p.image.channel, count), tap.present);
        } else {
            let sum = blend(taps, start, count, p.input_zero);
            bits = vec4(finish(sum.x), finish(sum.y), finish(sum.z), finish(sum.w));
        }
        let at = p.output.base + item * p.output.item + pack * p.output.pack + (point - item * p.points_per_item) * p.output.pixel;
        output_store(at, p.output.channel, count, bits);
    }
}
