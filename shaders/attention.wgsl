// One level of deformable attention. A thread takes one query, one head and one pack of channels.
//
//     sum = 0
//     for sample in samples:
//         point = (head, sample, query)
//         sum += weight[point] * blend(image[head], taps(grid[point]))
//     output[query, head] = sum if is_first_level else output[query, head] + sum
//
// 1. Samples are summed as they are taken, and never stored.
// 2. Each level is a launch of its own and each output has one thread, so the sum needs no atomics.
// 3. The image is channel-last, and neighbouring threads take neighbouring packs of one pixel.
//
// The host generates `item_start`, where a head's image begins, and `term`, which multiplies a
// sample by its weight and applies any quantization.

fn run(thread: u32) {
    let packs = (p.channels + 3u) / 4u;
    let channel = thread % packs * 4u;
    let row = thread / packs;
    let query = p.first_query + row / p.heads;
    let item = query / p.queries * p.heads + row % p.heads;
    let start = item_start(item) + channel;
    var sum = vec4(0.0);
    for (var sample = 0u; sample < p.samples; sample++) {
        let point = (item * p.samples + sample) * p.queries + query % p.queries;
        sum += term(blend(point_taps(point), start, p.channels - channel, 0.0), grid_value(AXES, point));
    }
    let at = p.output_base + row * p.channels + channel;
    for (var lane = 0u; lane < min(4u, p.channels - channel); lane++) {
        output[at + lane] = sum[lane] + select(0.0, output[at + lane], p.is_first_level == 0u);
    }
}
