var<storage, read> $name: array<$pack>;

fn $name_load(at: u32, step: u32, count: u32) -> vec4<u32> {
    return split_$size($name[at / 4u]);
}
