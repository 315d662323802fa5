// Sets a run of elements, one to a thread.

fn run(thread: u32) {
    output_put(p.output_base + thread, p.bits);
}
