// Reads the lists of taps that the host has put in the buffer `table`:
//
//     for (var tap = list_start(list); tap < list_end(list); tap += TAP_WORDS)

const TAP_WORDS = 2u;

fn list_start(list: u32) -> u32 {
    return table_bits(list);
}

fn list_end(list: u32) -> u32 {
    return table_bits(list + 1u);
}

fn tap_index(tap: u32) -> u32 {
    return table_bits(tap);
}

fn tap_weight(tap: u32) -> f32 {
    return bitcast<f32>(table_bits(tap + 1u));
}
