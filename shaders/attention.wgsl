// One level of deformable attention. A thread sums the samples of one query and head, for a pack
// of channels. The host writes `item_start` and `term`.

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
