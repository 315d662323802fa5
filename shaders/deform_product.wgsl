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
//
// The weights are [groups, packs of filters, samples]. `p.filters` and `p.group_channels` count those of one group.

const STEP = 16u;
const TILE_COLUMNS = 64u;
const TILE_PACKS = 8u * PACKS;

// Four samples of a column, and one weight of four filters.
var<workgroup> tile_samples: array<array<vec4<f32>, TILE_COLUMNS>, STEP / 4u>;
var<workgroup> tile_weights: array<array<vec4<f32>, STEP>, TILE_PACKS>;

fn load_weights(group: u32, pack: u32, number: u32) -> vec4<f32> {
    let depth = TAPS * p.group_channels;
    let group_packs = (p.filters + 3u) / 4u;
    let row = group * group_packs + min(pack, group_packs - 1u);
    let bits = weights_load(4u * (row * depth + min(number, depth - 1u)), 1u, 4u);
    return decode4(INPUT, select(vec4(0u), bits, number < depth));
}

fn run(thread: u32) {
    let local = thread % 128u;
    let group_packs = (p.filters + 3u) / 4u;
    let tiles = vec2((p.columns + TILE_COLUMNS - 1u) / TILE_COLUMNS, (group_packs + TILE_PACKS - 1u) / TILE_PACKS);
    let tile = coordinates(thread / 128u, vec3(tiles, 0u));
    let group = tile.z % p.groups;
    let part = tile.z / p.groups;
    let first_column = tile.x * TILE_COLUMNS;
    let first_pack = tile.y * TILE_PACKS;
    let across = local % 16u;
    let down = local / 16u;

    var state = sampler_of(p.first_column + min(first_column + local % TILE_COLUMNS, p.columns - 1u));
    var sums: array<array<vec4<f32>, 4>, PACKS>;
    let end = min((part + 1u) * p.part_len, TAPS * p.group_channels);
    for (var first = part * p.part_len; first < end; first += STEP) {
        var samples: array<vec4<f32>, 2>;
        var weights: array<vec4<f32>, PACKS>;
        for (var i = 0u; i < PACKS; i++) {
            weights[i] = load_weights(group, first_pack + down + 8u * i, first + across);
        }
        for (var i = 0u; i < 2u; i++) {
            samples[i] = take_samples(&state, group, first + 4u * (local / TILE_COLUMNS * 2u + i));
        }
        workgroupBarrier();
        for (var i = 0u; i < PACKS; i++) {
            tile_weights[down + 8u * i][across] = weights[i];
        }
        for (var i = 0u; i < 2u; i++) {
            tile_samples[local / TILE_COLUMNS * 2u + i][local % TILE_COLUMNS] = samples[i];
        }
        workgroupBarrier();

        for (var k = 0u; k < STEP; k += 4u) {
            let row = k / 4u;
            var four = array(tile_samples[row][across], tile_samples[row][across + 16u], tile_samples[row][across + 32u], tile_samples[row][across + 48u]);
            for (var i = 0u; i < PACKS; i++) {
                for (var lane = 0u; lane < 4u; lane++) {
                    let weight = tile_weights[down + 8u * i][k + lane];
                    for (var j = 0u; j < 4u; j++) {
                        sums[i][j] = fma(weight, vec4(four[j][lane]), sums[i][j]);
                    }
                }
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
