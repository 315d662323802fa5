// DeformConv's product of weights and samples. A workgroup takes a tile of 64 columns and 32 * PACKS
// filters, over one part of the samples.
//
//     for step in the part, 16 samples at a time:
//         each thread puts some of the tile's samples and weights in shared memory
//         each thread adds their products for its 4 columns and PACKS packs of filters
//     partial[part, filters, columns] = sums
//
// 1. Samples never leave the workgroup.
// 2. The parts give a small output enough workgroups. deform_sum.wgsl adds them up.
// 3. Neighbouring threads sample neighbouring packs of one column, which share a cache line.
// 4. Of four neighbouring threads, two and two read the same samples, and two and two the same weights.
//    NVIDIA's GPUs then serve twice as many from shared memory at once.
// 5. The rows in shared memory are padded, so that threads which work together use different banks.
//
// The weights are [groups, packs of filters, samples]. `p.filters` and `p.group_channels` count those of one group.

const STEP = 16u;
const TILE_COLUMNS = 64u;
const TILE_PACKS = 8u * PACKS;

// Four samples of a column, and one weight of four filters.
var<workgroup> tile_samples: array<array<vec4<f32>, TILE_COLUMNS + 2u>, STEP / 4u>;
var<workgroup> tile_weights: array<array<vec4<f32>, STEP + 1u>, TILE_PACKS>;

// One pack of filters at four columns.
alias Sums = mat4x4<f32>;

fn add_products(sums: Sums, weights: vec4<f32>, samples: vec4<f32>) -> Sums {
    return Sums(
        fma(weights, samples.xxxx, sums[0]),
        fma(weights, samples.yyyy, sums[1]),
        fma(weights, samples.zzzz, sums[2]),
        fma(weights, samples.wwww, sums[3]),
    );
}

fn load_weights(group: u32, pack: u32, number: u32) -> vec4<f32> {
    let depth = TAPS * p.group_channels;
    let group_packs = (p.filters + 3u) / 4u;
    let row = group * group_packs + min(pack, group_packs - 1u);
    let bits = weights_load(4u * (row * depth + min(number, depth - 1u)), 1u, 4u);
    return decode4(INPUT, select(vec4(0u), bits, number < depth));
}

fn run(thread: u32) {
    let local = thread % WORKGROUP_THREADS;
    let group_packs = (p.filters + 3u) / 4u;
    let tiles = vec2((p.columns + TILE_COLUMNS - 1u) / TILE_COLUMNS, (group_packs + TILE_PACKS - 1u) / TILE_PACKS);
    let tile = coordinates(thread / WORKGROUP_THREADS, vec3(tiles, 0u));
    let group = tile.z % p.groups;
    let part = tile.z / p.groups;
    let first_column = tile.x * TILE_COLUMNS;
    let first_pack = tile.y * TILE_PACKS;
    let across = (local & 1u) | (local >> 1u & 14u);
    let down = (local >> 1u & 1u) | (local >> 4u & 6u);

    // The thread samples two columns, half a tile apart, for one row of `tile_samples`.
    let own_column = local / 4u;
    let own_row = local % 4u;
    var first_sampler = sampler_of(p.first_column + min(first_column + own_column, p.columns - 1u));
    var second_sampler = sampler_of(p.first_column + min(first_column + own_column + 32u, p.columns - 1u));
    var sums: array<Sums, PACKS>;
    let end = min((part + 1u) * p.part_len, TAPS * p.group_channels);
    for (var first = part * p.part_len; first < end; first += STEP) {
        var weights: array<vec4<f32>, PACKS>;
        for (var i = 0u; i < PACKS; i++) {
            weights[i] = load_weights(group, first_pack + local / STEP + 8u * i, first + local % STEP);
        }
        let first_samples = take_samples(&first_sampler, group, first + 4u * own_row);
        let second_samples = take_samples(&second_sampler, group, first + 4u * own_row);
        workgroupBarrier();
        for (var i = 0u; i < PACKS; i++) {
            tile_weights[local / STEP + 8u * i][local % STEP] = weights[i];
        }
        tile_samples[own_row][own_column] = first_samples;
        tile_samples[own_row][own_column + 32u] = second_samples;
        workgroupBarrier();

        for (var row = 0u; row < STEP / 4u; row++) {
            let samples = transpose(mat4x4(tile_samples[row][across], tile_samples[row][across + 16u], tile_samples[row][across + 32u], tile_samples[row][across + 48u]));
            for (var i = 0u; i < PACKS; i++) {
                let pack = down + 8u * i;
                sums[i] = add_products(sums[i], tile_weights[pack][4u * row], samples[0]);
                sums[i] = add_products(sums[i], tile_weights[pack][4u * row + 1u], samples[1]);
                sums[i] = add_products(sums[i], tile_weights[pack][4u * row + 2u], samples[2]);
                sums[i] = add_products(sums[i], tile_weights[pack][4u * row + 3u], samples[3]);
            }
        }
    }
    for (var i = 0u; i < PACKS; i++) {
        for (var j = 0u; j < 4u; j++) {
            let pack = first_pack + down + 8u * i;
            let column = first_column + across + 16u * j;
            if pack < group_packs && column < p.columns {
                partial[(tile.z * group_packs + pack) * p.columns + column] = sums[i][j];
            }
        }
    }
}
