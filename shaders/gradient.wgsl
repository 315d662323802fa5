// The gradients of GridSample. A thread takes one point, for `channels_per_thread` channels.
//
//     for channel in channels, tap in taps(grid[point]):
//         if OF_GRID: output[point] += tap.slopes * upstream[channel, point] * image[channel, tap.pixel]
//         else:       output[channel, tap.pixel] += tap.weight * upstream[channel, point]
//
// 1. For the grid's gradient, a thread takes all channels, so it sums privately and stores once.
// 2. For the image's, points share pixels. Threads add atomically, in no fixed order, to an output
//    that the host has zeroed.
//
// Constants: OF_GRID, which of the two gradients to compute.

// Vulkan 1.1 has no atomic addition of floats.
fn add(at: u32, share: f32) {
    var seen = atomicLoad(&output[at]);
    loop {
        let attempt = atomicCompareExchangeWeak(&output[at], seen, bitcast<u32>(bitcast<f32>(seen) + share));
        if attempt.exchanged {
            break;
        }
        seen = attempt.old_value;
    }
}

fn run(thread: u32) {
    let point = thread % p.all_points;
    let taps = point_taps(point);
    let first = thread / p.all_points * p.channels_per_thread;
    var sum = vec3(0.0);
    for (var channel = first; channel < min(first + p.channels_per_thread, p.channels); channel++) {
        let plane = point / p.points_per_item * p.channels + channel;
        let upstream = bitcast<f32>(upstream_bits(p.upstream_base + plane * p.points_per_item + point % p.points_per_item));
        for (var index = 0u; index < CORNERS; index++) {
            let tap = corner(taps, index);
            let pixel = plane * p.image_size.x * p.image_size.y * p.image_size.z + tap.pixel;
            if tap.present && OF_GRID {
                sum += tap.slopes * (upstream * bitcast<f32>(image_bits(p.image_base + pixel)));
            } else if tap.present {
                add(p.output_base + pixel, tap.weight * upstream);
            }
        }
    }
    if OF_GRID {
        sum = select(select(sum, vec3(0.0), TAPS == 1u), vec3(nan()), is_undefined(taps));
        for (var axis = 0u; axis < AXES; axis++) {
            atomicStore(&output[p.output_base + point * AXES + axis], bitcast<u32>(sum[axis]));
        }
    }
}
