//! Follows a tensor back through the graph, and writes down how each of its elements is computed.

mod constants;
mod guard;
mod sums;

use super::selection::select;
use crate::algebra::proof::at_most;
use crate::algebra::view::{Change, View};
use crate::ops::pattern::{constant, is_binary};
use crate::ops::quantization::{Dequantized, Quantized};
use crate::ops::wiring::Wiring;
use crate::spec::formula::{Arithmetic, Formula, OperandSource, Unary};
use crate::spec::grid_expr::{GridExpr, Operand, SymbolicStrides};
use crate::spec::quantizer::Quantizer;
use constants::{Distinct, distinct};
use std::collections::{HashMap, HashSet};
use tract_core::internal::*;
use tract_core::ops::array::{MultiBroadcastTo, Slice};
use tract_core::ops::cast::Cast;
use tract_core::ops::element_wise::ElementWiseOp;
use tract_core::ops::identity::Identity;
use tract_core::ops::logic::Iff;
use tract_core::ops::math::{Add, Div, Mul, Recip, Sub};

/// Nodes that one formula may visit. A graph that reuses values could unfold without end.
const FUEL: usize = 160;

/// How closely a formula repeats the graph's rounding.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Exactness {
    Same,
    /// Sums may be added up in another order, a GPU may round a reciprocal its own way, and f16 is
    /// computed in f32.
    Reordered,
    /// Also, f32 values that the graph widens to f64 stay f32, and its f64 constants become so.
    Narrowed,
}

/// What a fused op reads.
pub enum FusedInput {
    /// No formula reads this input, so that later rewrites are free to replace it.
    Image(OutletId),
    Outlet(OutletId),
    /// A planar 2-D image, transposed.
    ChannelLast(OutletId),
    Constant(Tensor),
}

impl FusedInput {
    /// Whether a formula may read this input in place of `other`.
    fn stands_for(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Outlet(own), Self::Outlet(other)) => own == other,
            (Self::Constant(own), Self::Constant(other)) => own.as_bytes() == other.as_bytes(),
            _ => false,
        }
    }
}

pub struct Tracer<'m> {
    model: &'m TypedModel,
    /// Nodes whose results nothing outside the pattern needs.
    private: HashSet<usize>,
    exactness: Exactness,
    fuel: usize,
    pub inputs: Vec<FusedInput>,
    operands: Vec<Operand>,
    /// A large constant takes long to search, and a formula may meet it many times.
    constants: HashMap<(OutletId, SymbolicStrides), Option<Distinct>>,
    /// The nodes that formulas have replaced.
    pub absorbed: Vec<&'m TypedNode>,
}

/// The change that a node makes, if it only rearranges its input.
pub fn rearrangement(model: &TypedModel, node: &TypedNode) -> Option<Change> {
    let shape = &node.outputs.first()?.fact.shape;
    if let Some(Slice { axis, start, end }) = node.op_as() {
        // A slice that reached past its axis would be read from the next row.
        let whole = &model.outlet_fact(node.inputs[0]).ok()?.shape[*axis];
        let fits = at_most(&TDim::Val(0), start) && at_most(end, whole);
        let len = shape[*axis].clone();
        return fits.then(|| Change::Slice { axis: *axis, start: start.clone(), len });
    }
    let unchanged = node.op_is::<Identity>().then(|| Change::Broadcast(shape.to_tvec()));
    node.op_as::<AxisOp>().cloned().map(Change::Axes).or(unchanged)
}

/// QuantizeLinear and DequantizeLinear, with nothing but rearrangements between them.
pub struct RoundTrip<'m> {
    pub quantizer: Quantizer,
    /// From the last to the first.
    pub between: Vec<(&'m TypedNode, Change)>,
    pub first: &'m TypedNode,
}

impl<'m> RoundTrip<'m> {
    pub fn ending_in(model: &'m TypedModel, last: &TypedNode) -> Option<Self> {
        let floats = Dequantized::at(model, last.id.into())?;
        let mut first = model.node(floats.bytes.node);
        let mut between = vec![];
        while let Some(change) = rearrangement(model, first) {
            between.push((first, change));
            first = model.node(first.inputs[0].node);
        }
        Some(Self { quantizer: floats.after(&Quantized::by(first)?)?, between, first })
    }

    /// What happens to the input of `first`, if `later` follows the round trip.
    pub fn changes(&self, later: &[Change]) -> Vec<Change> {
        self.between.iter().rev().map(|(_, change)| change).chain(later).cloned().collect()
    }
}

fn arithmetic(node: &TypedNode) -> Option<Arithmetic> {
    let ops = [
        (is_binary::<Add>(node), Arithmetic::Add),
        (is_binary::<Sub>(node), Arithmetic::Sub),
        (is_binary::<Mul>(node), Arithmetic::Mul),
        (is_binary::<Div>(node), Arithmetic::Div),
    ];
    ops.into_iter().find_map(|(matches, op)| matches.then_some(op))
}

fn broadcast_of(node: &TypedNode) -> Change {
    Change::Broadcast(node.outputs[0].fact.shape.to_tvec())
}

/// Where `new` is among `items`. It is added unless it is there already.
fn place<T>(items: &mut Vec<T>, new: T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    items.iter().position(|item| is_same(item, &new)).unwrap_or_else(|| {
        items.push(new);
        items.len() - 1
    })
}

pub fn preceded(change: Change, later: &[Change]) -> Vec<Change> {
    [&[change], later].concat()
}

impl<'m> Tracer<'m> {
    /// For a pattern that ends in `last`.
    pub fn new(model: &'m TypedModel, last: &TypedNode, exactness: Exactness) -> Self {
        let mut private = HashSet::from([last.id]);
        let mut pending = last.inputs.to_vec();
        while let Some(outlet) = pending.pop() {
            let node = model.node(outlet.node);
            let is_private = node.outputs.len() == 1
                && !model.outputs.contains(&outlet)
                && model
                    .outlet_successors(outlet)
                    .iter()
                    .all(|reader| private.contains(&reader.node));
            if is_private && private.insert(node.id) {
                pending.extend(&node.inputs);
            }
        }
        Self {
            model,
            private,
            exactness,
            fuel: 0,
            inputs: vec![],
            operands: vec![],
            constants: HashMap::new(),
            absorbed: vec![],
        }
    }

    pub fn is_private(&self, node: &TypedNode) -> bool {
        self.private.contains(&node.id)
    }

    /// The number of `outlet` among the inputs of the fused op.
    pub fn input(&mut self, outlet: OutletId) -> usize {
        place(&mut self.inputs, FusedInput::Outlet(outlet), FusedInput::stands_for)
    }

    /// The elements of `outlet` after `changes`, in row-major order.
    pub fn formula(&mut self, outlet: OutletId, changes: &[Change]) -> Option<Formula> {
        self.fuel = FUEL;
        self.follow(outlet, changes)
    }

    /// One formula per coordinate of a grid, whose other axes then undergo `changes`.
    pub fn coordinates(&mut self, grid: OutletId, changes: &[Change]) -> Option<Vec<Formula>> {
        let shape = &self.model.outlet_fact(grid).ok()?.shape;
        let axis = shape.rank() - 1;
        if shape[axis] != (axis - 1).to_dim() {
            return None;
        }
        let coordinate = |index: usize| {
            let pick = [
                Change::Slice { axis, start: index.to_dim(), len: TDim::Val(1) },
                Change::Axes(AxisOp::Rm(axis)),
            ];
            self.formula(grid, &[&pick, changes].concat())
        };
        (0..axis - 1).map(coordinate).collect()
    }

    /// Ends the formulas made since the last `GridExpr`.
    pub fn grid_expr(&mut self, shape: TVec<TDim>, formulas: Vec<Formula>) -> GridExpr {
        GridExpr { shape, formulas, operands: std::mem::take(&mut self.operands) }
    }

    pub fn wire_inputs(
        self,
        patch: &mut TypedModelPatch,
        name: &str,
    ) -> TractResult<TVec<OutletId>> {
        let wire = |(index, input)| match input {
            FusedInput::Image(outlet) | FusedInput::Outlet(outlet) => {
                patch.tap_model(self.model, outlet)
            }
            FusedInput::ChannelLast(outlet) => {
                let planar = patch.tap_model(self.model, outlet)?;
                Ok(patch.add_op(
                    format!("{name}.channel-last-{index}"),
                    AxisOp::Move(1, 3),
                    &[planar],
                )?[0])
            }
            FusedInput::Constant(tensor) => {
                patch.add_const(format!("{name}.constant-{index}"), tensor)
            }
        };
        self.inputs.into_iter().enumerate().map(wire).collect()
    }

    fn follow(&mut self, outlet: OutletId, changes: &[Change]) -> Option<Formula> {
        let node = self.model.node(outlet.node);
        let fact = self.model.outlet_fact(outlet).ok()?;
        let least = match fact.datum_type {
            DatumType::F32 => Exactness::Same,
            DatumType::F16 => Exactness::Reordered,
            DatumType::F64 => Exactness::Narrowed,
            _ => return None,
        };
        if self.exactness < least {
            return None;
        }
        let view = View::of(&fact.shape).after(changes)?;
        if self.is_private(node) && fact.konst.is_none() && self.fuel > 0 {
            self.fuel -= 1;
            let before = (self.inputs.len(), self.operands.len(), self.absorbed.len());
            if let Some(formula) = self.through(node, &view, changes) {
                self.absorbed.push(node);
                return Some(formula);
            }
            self.inputs.truncate(before.0);
            self.operands.truncate(before.1);
            self.absorbed.truncate(before.2);
        }
        Some(self.leaf(outlet, &view))
    }

    /// Reads `outlet` as it is. The same elements always give the same formula.
    fn leaf(&mut self, outlet: OutletId, view: &View) -> Formula {
        let distinct = constant(self.model, outlet).and_then(|constant| {
            let known = self.constants.entry((outlet, constants::loops(view)));
            known.or_insert_with_key(|(_, loops)| distinct(constant, loops)).as_ref()
        });
        let (input, strides) = match distinct {
            Some((values, _)) if values.len() == 1 => return Formula::constant(values[0]),
            Some((values, strides)) => {
                let values = FusedInput::Constant(tensor1(values));
                (place(&mut self.inputs, values, FusedInput::stands_for), strides.clone())
            }
            None => (self.input(outlet), view.strides()),
        };
        let operand = Operand { source: OperandSource::Tensor(input), strides };
        Formula::Operand(place(&mut self.operands, operand, Operand::eq))
    }

    fn through(&mut self, node: &TypedNode, view: &View, changes: &[Change]) -> Option<Formula> {
        if let Some(change) = rearrangement(self.model, node) {
            return self.follow(node.inputs[0], &preceded(change, changes));
        }
        if let Some((input, placement)) = select(self.model, node, changes) {
            return self.follow(input, &[&placement, changes].concat());
        }
        // A cast that widens changes no value.
        let is_wider = |cast: &Cast| {
            let from = self.model.outlet_fact(node.inputs[0]);
            from.is_ok_and(|from| from.datum_type.size_of() <= cast.to.size_of())
        };
        if node.op_as::<Cast>().is_some_and(is_wider) {
            return self.follow(node.inputs[0], changes);
        }
        let shape = &node.outputs[0].fact.shape;
        let broadcast = preceded(broadcast_of(node), changes);
        if node.op_is::<MultiBroadcastTo>()
            && self.model.outlet_fact(node.inputs[0]).ok()?.rank() == shape.rank()
        {
            return self.follow(node.inputs[0], &broadcast);
        }
        // What is computed once for many points stays so.
        if view.repeats() {
            return None;
        }
        if let Some(trip) = RoundTrip::ending_in(self.model, node) {
            // If others need the bytes, the work is done anyway.
            self.is_private(trip.first).then_some(())?;
            let floats = self.follow(trip.first.inputs[0], &trip.changes(changes))?;
            return Some(Formula::Unary(Unary::Quantize(trip.quantizer), floats.into()));
        }
        if let Some(op) = arithmetic(node) {
            return Some(Formula::binary(
                op,
                self.follow(node.inputs[0], &broadcast)?,
                self.follow(node.inputs[1], &broadcast)?,
            ));
        }
        if self.exactness < Exactness::Reordered {
            return None;
        }
        if node.op_as::<ElementWiseOp>().is_some_and(|op| op.0.is::<Recip>() && op.1.is_none()) {
            let divisor = self.follow(node.inputs[0], changes)?;
            return Some(Formula::binary(Arithmetic::Div, Formula::constant(1.0), divisor));
        }
        if node.op_is::<Iff>() {
            return self.guard(node, &broadcast);
        }
        self.reduction(node, changes).or_else(|| self.product(node, &broadcast))
    }
}
