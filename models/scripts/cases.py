"""Write ONNX backend-test folders."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

Arrays = Sequence[np.ndarray]


def describe(name: str, array: np.ndarray) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def make_model(
    nodes: list[onnx.NodeProto],
    inputs: dict[str, np.ndarray],
    outputs: dict[str, np.ndarray],
    constants: dict[str, np.ndarray] | None = None,
) -> onnx.ModelProto:
    graph = helper.make_graph(
        nodes,
        "graph",
        [describe(*item) for item in inputs.items()],
        [describe(*item) for item in outputs.items()],
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", 20)]
    opsets += [helper.make_opsetid(domain, 1) for domain in {node.domain for node in nodes} - {""}]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def write_case(folder: Path, model: onnx.ModelProto, *data_sets: tuple[Arrays, Arrays]) -> None:
    """Each data set is the inputs and the expected outputs."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for number, data_set in enumerate(data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir(exist_ok=True)
        for stem, arrays in zip(("input", "output"), data_set, strict=True):
            for index, array in enumerate(arrays):
                tensor = array if isinstance(array, onnx.TensorProto) else numpy_helper.from_array(np.asarray(array))
                onnx.save_tensor(tensor, data / f"{stem}_{index}.pb")
