var<storage, read_write> $name: array<$pack>;

fn $name_store(at: u32, step: u32, count: u32, bits: vec4<u32>) {
    $name[at / 4u] = join_$size(bits);
}
