var<storage, read> $name: array<u32>;

fn $name_bits(at: u32) -> u32 {
    const PER_WORD = 4u / $sizeu;
    if PER_WORD == 1u {
        return $name[at];
    }
    return extractBits($name[at / PER_WORD], at % PER_WORD * 8u * $sizeu, 8u * $sizeu);
}

// Up to four channels, `step` apart. Missing ones repeat the last.
fn $name_load(at: u32, step: u32, count: u32) -> vec4<u32> {
    var bits = vec4($name_bits(at));
    for (var lane = 1u; lane < LANES; lane++) {
        bits[lane] = $name_bits(at + min(lane, count - 1u) * step);
    }
    return bits;
}
