var<storage, read_write> $name: array<atomic<u32>>;

// Atomic, because other threads write the other elements of the same word.
fn $name_put(at: u32, bits: u32) {
    const PER_WORD = 4u / $sizeu;
    let shift = at % PER_WORD * 8u * $sizeu;
    atomicAnd(&$name[at / PER_WORD], ~(((1u << (8u * $sizeu)) - 1u) << shift));
    atomicOr(&$name[at / PER_WORD], bits << shift);
}
