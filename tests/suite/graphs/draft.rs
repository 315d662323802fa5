//! A graph under construction, with its data sets.

use crate::support::*;
use tract_onnx::pb::GraphProto;

/// Enough shapes that a `Runner` goes over to a symbolic plan.
pub const SETS: usize = 5;

/// The scale of quantized values.
pub const STEP: f32 = 0.004;

/// The length of an axis in each data set. The first two sets have the same shapes, which is when
/// a stale cache shows.
#[derive(Clone, PartialEq)]
pub struct Size {
    symbol: Option<String>,
    pub lens: [usize; SETS],
}

impl From<usize> for Size {
    fn from(len: usize) -> Self {
        Self { symbol: None, lens: [len; SETS] }
    }
}

impl Size {
    pub fn fixed(&self) -> Option<usize> {
        self.symbol.is_none().then_some(self.lens[0])
    }
}

pub struct Draft {
    pub rng: Rng,
    pub net: Net,
    pub sets: [Vec<Tensor>; SETS],
    pub tolerance: f64,
    /// Set where docs/operators.md says that stock tract gives other values.
    pub differs_from_stock: bool,
    /// Rounding may then move a value by a whole step.
    pub is_quantized: bool,
    is_symbolic: bool,
    outputs: Vec<String>,
    names: usize,
}

impl Draft {
    pub fn new(mut rng: Rng) -> Self {
        Self {
            is_symbolic: rng.bool(),
            rng,
            net: Net::default(),
            sets: Default::default(),
            tolerance: 1e-4,
            differs_from_stock: false,
            is_quantized: false,
            outputs: vec![],
            names: 0,
        }
    }

    pub fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        pick(&mut self.rng, choices)
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn edit(&mut self, edit: impl FnOnce(Net) -> Net) {
        self.net = edit(std::mem::take(&mut self.net));
    }

    pub fn size(&mut self, least: usize, most: usize) -> Size {
        let mut lens = [(); SETS].map(|()| self.rng.usize(least..=most));
        lens[1] = lens[0];
        if self.is_symbolic && !self.one_in(3) {
            Size { symbol: Some(self.name("S")), lens }
        } else {
            lens[0].into()
        }
    }

    pub fn input_of(
        &mut self,
        shape: &[Size],
        make: impl Fn(&mut Rng, &[usize]) -> Tensor,
    ) -> String {
        let name = self.name("input");
        for (set, inputs) in self.sets.iter_mut().enumerate() {
            let shape: Vec<_> = shape.iter().map(|size| size.lens[set]).collect();
            inputs.push(make(&mut self.rng, &shape));
        }
        let symbols: Vec<_> = shape.iter().map(|size| size.symbol.as_deref()).collect();
        let first = self.sets[0][self.net.inputs.len()].clone();
        self.edit(|net| net.input(&name, first).symbolic(&symbols));
        name
    }

    pub fn input(&mut self, shape: &[Size]) -> String {
        self.input_of(shape, |rng, shape| noise(rng, shape, 1.0))
    }

    /// Floats that are a constant now and then, if their shape is fixed.
    pub fn floats(&mut self, shape: &[Size]) -> String {
        match shape.iter().map(Size::fixed).collect::<Option<Vec<_>>>() {
            Some(shape) if self.one_in(3) => {
                let value = noise(&mut self.rng, &shape, 1.0);
                self.constant(value)
            }
            _ => self.input(shape),
        }
    }

    pub fn constant(&mut self, value: Tensor) -> String {
        let name = self.name("constant");
        self.edit(|net| net.constant(&name, value));
        name
    }

    pub fn ints(&mut self, values: &[i64]) -> String {
        self.constant(tensor1(values))
    }

    pub fn nodes<const N: usize>(
        &mut self,
        op: &str,
        inputs: &[&str],
        attributes: &[(&str, Attribute)],
    ) -> [String; N] {
        let outputs = [(); N].map(|()| self.name("value"));
        let line = format!("{} = {op} {}", outputs.join(" "), inputs.join(" "));
        self.edit(|net| net.with(&line, attributes));
        // Any value may have a reader outside the pattern.
        if self.one_in(25) {
            let read = self.pick(&outputs);
            self.output(&read);
        }
        outputs
    }

    pub fn with(&mut self, op: &str, inputs: &[&str], attributes: &[(&str, Attribute)]) -> String {
        let [output] = self.nodes(op, inputs, attributes);
        output
    }

    pub fn node(&mut self, op: &str, inputs: &[&str]) -> String {
        self.with(op, inputs, &[])
    }

    /// A node whose further inputs are lists of integers.
    pub fn by(&mut self, op: &str, input: &str, lists: &[&[i64]]) -> String {
        let lists: Vec<_> = lists.iter().map(|list| self.ints(list)).collect();
        let inputs: Vec<_> = [input].into_iter().chain(lists.iter().map(String::as_str)).collect();
        self.node(op, &inputs)
    }

    pub fn transpose(&mut self, input: &str, order: &[i64]) -> String {
        self.with("Transpose", &[input], &[("perm", Ints(order))])
    }

    pub fn concat(&mut self, inputs: &[String], axis: i64) -> String {
        let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
        self.with("Concat", &inputs, &[("axis", Int(axis))])
    }

    pub fn cast(&mut self, input: &str, to: DatumType) -> String {
        self.with("Cast", &[input], &[("to", Int(element_type(to).into()))])
    }

    /// A QuantizeLinear and its DequantizeLinear.
    pub fn round_trip(&mut self, input: &str) -> String {
        let steps = [self.constant(tensor0(STEP)), self.constant(tensor0(0i8))];
        let bytes = self.node("QuantizeLinear", &[input, &steps[0], &steps[1]]);
        self.node("DequantizeLinear", &[&bytes, &steps[0], &steps[1]])
    }

    /// As floats, so that all outputs compare alike.
    pub fn output(&mut self, value: &str) {
        let name = self.name("output");
        self.edit(|net| net.with(&format!("{name} = Cast {value}"), &[("to", Int(1))]));
        self.outputs.push(name);
    }

    pub fn compare(&self, got: &[Tensor], expected: &[Tensor]) -> TractResult<()> {
        if !self.is_quantized {
            return agree(got, expected, |_| self.tolerance);
        }
        got.iter().zip(expected).try_for_each(|(got, expected)| {
            ensure!(got.shape() == expected.shape(), "got {got:?}, expected {expected:?}");
            // An output holds either the bytes or the floats that they stand for.
            let is_byte = |value: f64| value.fract() == 0.0;
            compare(got, &values(expected), |a, b| {
                a == b
                    || (a.is_nan() && b.is_nan())
                    || (a - b).abs()
                        <= if is_byte(a) && is_byte(b) { 1.0 } else { self.tolerance + STEP as f64 }
            })
        })
    }

    pub fn finish(&mut self) {
        let outputs = self.outputs.join(" ");
        self.edit(|net| net.outputs(&outputs));
    }

    /// Takes out all nodes, as a subgraph that applies `last` to each output.
    fn body(&mut self, last: &str, operand: &str) -> Net {
        let graph = GraphProto { input: vec![], ..self.net.graph.clone() };
        let mut body = Net { graph, ..Net::default() };
        for output in &self.outputs {
            body = body.node(&format!("{output}{last} = {last} {output} {operand}"));
        }
        let outputs: Vec<_> = self.outputs.iter().map(|output| format!("{output}{last}")).collect();
        body.outputs(&outputs.join(" "))
    }

    fn enclose(&mut self, op: &str, input: &str, attributes: &[(&str, Attribute)]) {
        self.net.graph = GraphProto { input: self.net.graph.input.clone(), ..Default::default() };
        self.outputs.iter_mut().for_each(|output| output.push_str("Outside"));
        let line = format!("{} = {op} {input}", self.outputs.join(" "));
        self.edit(|net| net.with(&line, attributes));
    }

    pub fn enclose_in_if(&mut self) {
        let [yes, no] = ["Identity", "Neg"].map(|last| self.body(last, "").graph);
        let condition = self.input_of(&[], |rng, _| tensor0(rng.bool()));
        self.enclose(
            "If",
            &condition,
            &[("then_branch", Graph(&yes)), ("else_branch", Graph(&no))],
        );
    }

    pub fn enclose_in_scan(&mut self) {
        let body = self.body("Mul", "step").input("step", tensor0(0f32)).graph;
        let steps = self.input(&[2.into()]);
        self.enclose("Scan", &steps, &[("body", Graph(&body)), ("num_scan_inputs", Int(1))]);
    }
}
