// Sets a run of elements to `bits`. A thread takes one element.

fn run(thread: u32) {
    output_put(p.output_base + thread, p.bits);
}
