// The weighted sum of a point's taps, for one pack of channels. The pack's first channel of pixel 0
// is at `start`, and `count` channels are left from there on.
//
// Constants: IMAGE, the element type.

fn blend(taps: Taps, start: u32, count: u32, zero_point: f32) -> vec4<f32> {
    var sum = vec4(0.0);
    for (var index = 0u; index < CORNERS; index++) {
        let tap = corner(taps, index);
        // Loading first and masking afterwards keeps all the loads in flight together.
        let bits = image_load(start + tap.pixel * p.image.pixel, p.image.channel, count);
        let pixels = decode4(IMAGE, bits) - select(0.0, zero_point, IMAGE >= U8);
        sum = select(sum, sum + tap.weight * pixels, tap.present);
    }
    return select(sum, vec4(nan()), is_undefined(taps));
}
