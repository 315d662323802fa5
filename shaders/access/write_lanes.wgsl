
fn $name_store(at: u32, step: u32, count: u32, bits: vec4<u32>) {
    for (var lane = 0u; lane < LANES; lane++) {
        if lane < count {
            $name_put(at + lane * step, bits[lane]);
        }
    }
}
