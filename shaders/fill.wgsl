// Sets a run of elements, one to a thread.

struct Parameters {
    launch: Launch,
    output_base: u32,
    bits: u32,
}

fn run(thread: u32) {
    output_put(p.output_base + thread, p.bits);
}
