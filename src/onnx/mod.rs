//! Teaches tract's ONNX loader our operators.

mod attributes;
mod inference;
mod mend;
mod nodes;
mod stock;

use crate::extension::WithSpatial;
use tract_onnx::Onnx;

impl WithSpatial for Onnx {
    fn enable_spatial(&mut self) {
        self.op_register.insert("GridSample", nodes::grid_sample);
        self.op_register.insert("GridSampleGrad", nodes::grid_sample_grad);
        self.op_register.insert("MaxPool", nodes::max_pool);
        self.op_register.insert("MaxUnpool", nodes::max_unpool);
        self.op_register.insert("AffineGrid", nodes::affine_grid);
        self.op_register.insert("ScatterND", mend::wrapper::anchored);
        self.op_register.insert("ScatterElements", mend::wrapper::anchored);
        mend::register(&mut self.op_register);
        // Declared intermediate shapes are wrong after a `ceil_mode` pool below opset 22, and stale
        // once the user pins a symbolic input. tract derives every one of them again.
        self.ignore_value_info = true;
    }
}
