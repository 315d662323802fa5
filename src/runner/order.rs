//! The nodes of a graph that its outputs need.

use std::collections::{BTreeMap, HashSet};
use tract_core::internal::*;
use tract_onnx::Onnx;
use tract_onnx::pb::{GraphProto, NodeProto};

fn subgraphs(node: &NodeProto) -> impl Iterator<Item = &GraphProto> {
    node.attribute.iter().flat_map(|attribute| attribute.g.iter().chain(&attribute.graphs))
}

/// The names that a node reads, itself or from inside its subgraphs.
pub fn reads(node: &NodeProto) -> Vec<&str> {
    let mut names: Vec<_> = node.input.iter().map(String::as_str).collect();
    for graph in subgraphs(node) {
        let inputs = graph.input.iter().map(|input| &input.name);
        let constants = graph.initializer.iter().map(|constant| &constant.name);
        let computed = graph.node.iter().flat_map(|node| &node.output);
        let own: HashSet<_> = inputs.chain(constants).chain(computed).map(String::as_str).collect();
        let outputs = graph.output.iter().map(|output| output.name.as_str());
        names.extend(
            graph.node.iter().flat_map(reads).chain(outputs).filter(|it| !own.contains(it)),
        );
    }
    names.retain(|name| !name.is_empty());
    names
}

/// Each comes after those that it reads. Converters do not always save them so.
pub fn live_nodes(graph: &GraphProto) -> TractResult<Vec<&NodeProto>> {
    let mut producers = HashMap::new();
    for (index, node) in graph.node.iter().enumerate() {
        producers.extend(node.output.iter().map(|name| (name.as_str(), index)));
    }
    let outputs = graph.output.iter().rev().filter_map(|output| producers.get(&*output.name));
    // A node is pending twice: to look at its inputs, and to be placed after them.
    let mut pending: Vec<_> = outputs.map(|&index| (index, false)).collect();
    let mut is_placed = HashMap::new();
    let mut order = vec![];
    while let Some((index, is_ready)) = pending.pop() {
        let node = &graph.node[index];
        if is_ready {
            is_placed.insert(index, true);
            order.push(node);
        } else if let Some(&is_placed) = is_placed.get(&index) {
            ensure!(is_placed, "the node {:?} reads its own output", node.name);
        } else {
            is_placed.insert(index, false);
            pending.push((index, true));
            let inputs = reads(node).into_iter().rev().filter_map(|name| producers.get(name));
            pending.extend(inputs.map(|&index| (index, false)));
        }
    }
    Ok(order)
}

/// Fails with a list of all operators that `loader` does not know.
pub fn check_operators(loader: &Onnx, graph: &GraphProto) -> TractResult<()> {
    let mut unknown = BTreeMap::<_, Vec<_>>::new();
    let mut graphs = vec![graph];
    while let Some(graph) = graphs.pop() {
        for node in live_nodes(graph)? {
            if node.op_type != "Loop" && !loader.op_register.0.contains_key(&node.op_type) {
                unknown.entry(&node.op_type).or_default().push(name(node));
            }
            graphs.extend(subgraphs(node));
        }
    }
    let entry = |(op_type, nodes): (&&String, &Vec<&str>)| match nodes.len() - 1 {
        0 => format!("{op_type} (the node {:?})", nodes[0]),
        more => format!("{op_type} (the node {:?} and {more} more)", nodes[0]),
    };
    let list: Vec<_> = unknown.iter().map(entry).collect();
    ensure!(list.is_empty(), "nothing implements these operators: {}", list.join(", "));
    Ok(())
}

/// Its own, or else that of its first output.
pub fn name(node: &NodeProto) -> &str {
    std::iter::once(&node.name)
        .chain(&node.output)
        .find(|it| !it.is_empty())
        .unwrap_or(&node.op_type)
}
