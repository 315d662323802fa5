//! How the outputs of ONNX's operators depend on their inputs.

use std::ops::Range;

/// The positions of the inputs whose values tract has to know before it can type a node.
pub fn parameters(op_type: &str) -> Range<usize> {
    match op_type {
        "BlackmanWindow" | "ConstantOfShape" | "HammingWindow" | "HannWindow"
        | "MelWeightMatrix" | "Range" => 0..usize::MAX,
        "CumSum" | "DFT" | "DequantizeLinear" | "Dropout" | "Expand" | "OneHot" | "Pad"
        | "QuantizeLinear" | "Reshape" | "Resize" | "STFT" | "Slice" | "Split" | "Squeeze"
        | "Tile" | "TopK" | "Trilu" | "Unsqueeze" | "Upsample" => 1..usize::MAX,
        "MMCVMultiScaleDeformableAttention" => 1..2,
        _ if op_type.starts_with("Reduce") => 1..2,
        _ => crate::onnx::shape_input(op_type).map_or(0..0, |input| input..input + 1),
    }
}

/// Whether only running a node tells the shape of its output.
pub fn selects(op_type: &str) -> bool {
    matches!(op_type, "Compress" | "NonMaxSuppression" | "NonZero")
}

pub fn reads_only_shapes(op_type: &str) -> bool {
    matches!(op_type, "Shape" | "Size")
}

pub fn is_random(op_type: &str) -> bool {
    op_type.starts_with("Random") || op_type == "Multinomial"
}
