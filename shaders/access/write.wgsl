var<storage, read_write> $name: array<u32>;

fn $name_put(at: u32, bits: u32) {
    $name[at] = bits;
}
