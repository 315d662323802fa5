"""Write a small export of each pattern that the plugin rewrites, from both of torch's exporters.

    python patterns.py MODELS_DIR

Expected outputs are PyTorch's. The quantized models, and their outputs, are onnxruntime's.
"""

import itertools
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from cases import make_model, write_case
from export_models import Net, lattice, mirrored, unpool_by_scatter
from kornia.geometry import warp_perspective
from onnx.helper import make_node
from onnxruntime import InferenceSession, quantization
from torch import Tensor, nn, randn

Pattern = Callable[..., Tensor | tuple[Tensor, ...]]
BOTH = ("legacy", "dynamo")


def pool_indices(_: Net, x: Tensor) -> tuple[Tensor, ...]:
    return tuple(F.max_pool2d(x, 3, 2, 1, return_indices=True))


def unpool(_: Net, x: Tensor) -> Tensor:
    first, outer = F.max_pool2d(x, 2, return_indices=True)
    second, inner = F.max_pool2d(first, 2, return_indices=True)
    return F.max_unpool2d(F.max_unpool2d(second + 1, inner, 2) - 1, outer, 2)


def scatter_unpool(_: Net, x: Tensor) -> Tensor:
    return torch.as_tensor(unpool_by_scatter(*F.max_pool2d(x, 2, return_indices=True)))


def peaks(_: Net, x: Tensor) -> Tensor:
    is_peak = F.max_pool2d(x, 5, 1, 2) == x
    return x * (is_peak == (x > 0))


def affine(_: Net, x: Tensor, theta: Tensor) -> Tensor:
    return F.grid_sample(x, F.affine_grid(theta, [2, 3, 9, 20], align_corners=False), align_corners=False)


def flow(p: Net, x: Tensor, shift: Tensor) -> Tensor:
    shift = torch.cat([shift[:, :1] / 9.5, shift[:, 1:] / 4], 1)
    return F.grid_sample(x, (p.base + shift).permute(0, 2, 3, 1), "bilinear", "border", True)


def perspective(_: Net, x: Tensor, change: Tensor) -> Tensor:
    """Only the legacy exporter sees kornia's guard against dividing by zero."""
    return warp_perspective(x, torch.eye(3) + change, (9, 20))


def voxels(_: Net, x: Tensor, where: Tensor) -> Tensor:
    where = where + 2
    for axis in range(3):
        where[:, axis] = where[:, axis] * 0.4 - 1
    return F.grid_sample(x, where.permute(0, 2, 3, 4, 1)[..., [2, 1, 0]], align_corners=True)


def raft(p: Net, x: Tensor) -> Tensor:
    """RAFT's lookups, with its two ways of counting rows and its final upsampling."""
    n, _, h, w = x.shape
    features = p.encode(x)
    volume = (features.flatten(2).transpose(1, 2) @ features.flatten(2)).reshape(-1, 1, *features.shape[2:])
    rows, columns = torch.meshgrid(torch.arange(h // 4), torch.arange(w // 4), indexing="ij")
    where = torch.stack([columns, rows]).float()[None].repeat(n, 1, 1, 1)
    for _ in range(2):
        across, down = (where.permute(0, 2, 3, 1).reshape(-1, 1, 1, 2) + p.window).split([1, 1], -1)
        grid = torch.cat([2 * across / (volume.shape[3] - 1) - 1, 2 * down / (volume.shape[2] - 1) - 1], -1)
        seen = F.grid_sample(volume, grid, align_corners=True).view(n, h // 4, w // 4, -1).permute(0, 3, 1, 2)
        where = where + p.update(torch.cat([features, seen], 1))
    return F.interpolate(where, (4 * (h // 4), 4 * (w // 4)), mode="bilinear", align_corners=True)


def attention(sizes: list[tuple[int, int]], counts: list[int], stacks: bool) -> Pattern:
    """Deformable attention as Deformable DETR (`stacks`) or as D-FINE writes it."""

    def run(_: Net, value: Tensor, where: Tensor, weights: Tensor) -> Tensor:
        (batch, _length, heads, channels), queries = value.shape, where.shape[1]
        grids = (2 * where - 1).transpose(1, 2).flatten(0, 1).split(counts, 2)
        samples = []
        for image, size, grid in zip(value.split([h * w for h, w in sizes], 1), sizes, grids, strict=True):
            image = image.flatten(2).transpose(1, 2).reshape(batch * heads, channels, *size)
            samples.append(F.grid_sample(image, grid, align_corners=False))
        joined = torch.stack(samples, -2).flatten(-2) if stacks else torch.cat(samples, -1)
        summed = (joined * weights.transpose(1, 2).reshape(batch * heads, 1, queries, -1)).sum(-1)
        return summed.view(batch, heads * channels, queries).transpose(1, 2)

    return run


def channel_last(_: Net, x: Tensor, grid: Tensor) -> Tensor:
    return F.grid_sample(x.permute(0, 3, 1, 2).float(), grid, align_corners=False).permute(0, 2, 3, 1)


def export(folder: Path, net: Net, *inputs: list[Tensor]) -> None:
    """With two sets of inputs, the batch and the size are symbolic. One set gets a second of its shapes."""
    dynamo, names = folder.name.endswith("dynamo"), [f"input_{i}" for i in range(len(inputs[0]))]
    axes = {0: "n", 2: "h", 3: "w"}
    options: dict[str, object] = {"dynamic_shapes": ((axes,),)} if dynamo else {"dynamic_axes": {names[0]: axes}}
    options = (options if len(inputs) > 1 else {}) | {"dynamo": dynamo, "input_names": names, "opset_version": 20}
    with tempfile.TemporaryDirectory() as temporary:
        path = Path(temporary, "model.onnx")
        torch.onnx.export(net.eval(), tuple(inputs[0]), path, verbose=False, **options)  # type: ignore[arg-type]
        model = onnx.load(path)
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info):
        del part.metadata_props[:]  # stack traces, with the exporting machine's paths
        part.ClearField("doc_string")
    if len(inputs) == 1:
        inputs += ([mirrored(x) for x in inputs[0]],)
    outputs = [result if isinstance(result := net(*tensors), tuple) else (result,) for tensors in inputs]
    sets = [([x.numpy() for x in xs], [y.numpy() for y in ys]) for xs, ys in zip(inputs, outputs, strict=True)]
    write_case(folder, model, *sets)


def exports(out: Path) -> None:
    image, sized = randn(2, 3, 9, 20), ([randn(2, 2, 8, 12)], [randn(3, 2, 16, 20)])
    small_raft = Net(raft, encode=nn.Conv2d(2, 3, 3, 4, 1), update=nn.Conv2d(12, 2, 1), window=lattice(3, 3))
    pixels = torch.randint(0, 256, (1, 6, 7, 3), dtype=torch.uint8)

    def attended(
        sizes: list[tuple[int, int]], counts: list[int], stacks: bool, channels: int
    ) -> tuple[Net, list[Tensor]]:
        value, where = randn(2, sum(h * w for h, w in sizes), 3, channels), torch.rand(2, 7, 3, sum(counts), 2)
        return Net(attention(sizes, counts, stacks)), [value, 1.2 * where - 0.1, randn(where.shape[:-1])]

    patterns: dict[str, tuple[tuple[str, ...], Net, *tuple[list[Tensor], ...]]] = {
        "pool_indices": (BOTH, Net(pool_indices), [image]),
        "pool_indices_symbolic": (BOTH, Net(pool_indices), *sized),
        "unpool": (("dynamo",), Net(unpool), sized[0]),
        "unpool_symbolic": (("dynamo",), Net(unpool), *sized),
        "scatter_unpool": (BOTH, Net(scatter_unpool), sized[0]),
        "peaks": (BOTH, Net(peaks), [image]),
        "affine": (BOTH, Net(affine), [image, 0.6 * randn(2, 2, 3)]),
        "flow": (BOTH, Net(flow, base=lattice(9, 20).permute(0, 3, 1, 2).contiguous()), [image, randn(2, 2, 9, 20)]),
        "voxels": (BOTH, Net(voxels), [randn(1, 2, 4, 5, 6), randn(1, 3, 3, 4, 5)]),
        "raft": (BOTH, small_raft, sized[0]),
        "raft_symbolic": (("legacy",), small_raft, *sized),
        "attention": (BOTH, *attended([(4, 5), (2, 3)], [2, 2], True, 16)),
        "attention_uneven": (BOTH, *attended([(4, 5), (3, 3), (2, 2)], [1, 3, 2], False, 5)),
        "attention_one_level": (BOTH, *attended([(5, 4)], [3], False, 20)),
        "channel_last": (BOTH, Net(channel_last), [pixels, randn(1, 5, 8, 2)]),
        "perspective": (BOTH, Net(perspective), [image, 0.02 * image[:, 0, :3, :3]]),
    }
    for name, (exporters, net, *inputs) in patterns.items():
        for exporter in exporters:
            export(out / f"{name}-{exporter}", net, *inputs)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feed: dict[str, np.ndarray]) -> None:
        self.feeds = [feed]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.feeds.pop() if self.feeds else None


def quantized(out: Path) -> None:
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        make_node("GridSample", ["x", "grid"], ["warped"]),
        make_node("MaxPool", ["warped"], ["pooled", "indices"], **window),  # type: ignore[arg-type]
        make_node("MaxUnpool", ["pooled", "indices"], ["y"], **window),  # type: ignore[arg-type]
    ]
    feed = {"x": randn(1, 3, 8, 16).numpy() + 1}
    grid = F.affine_grid(torch.tensor([[[1, 0, 0.0237], [0, 1, 0.0713]]]), [1, 3, 8, 16], align_corners=False)
    model = make_model(nodes, feed, {"y": feed["x"]}, {"grid": grid.numpy()})
    for name, kind in (("u8", quantization.QuantType.QUInt8), ("i8", quantization.QuantType.QInt8)):
        with tempfile.TemporaryDirectory() as temporary:
            source, path = Path(temporary, "float.onnx"), Path(temporary, "quantized.onnx")
            onnx.save(model, source)
            types = [node.op_type for node in nodes]
            quantization.quantize_static(
                source, path, Calibration(feed), op_types_to_quantize=types, activation_type=kind
            )
            result = onnx.load(path)
        session = InferenceSession(result.SerializeToString())
        sets = [([x], session.run(None, {"x": x})) for x in (feed["x"], feed["x"][..., ::-1].copy())]
        write_case(out / f"quantized_{name}", result, *sets)


def gradients(out: Path) -> None:
    modes = {"linear": "bilinear", "nearest": "nearest", "cubic": "bicubic"}
    combinations = itertools.product((2, 3), modes, ("zeros", "border", "reflection"), (False, True))
    for axes, mode, padding, align in combinations:
        dtype = torch.float64 if axes == 3 and align else torch.float32
        x = randn(1, 2, *(3, 4, 5)[-axes:], dtype=dtype, requires_grad=True)
        grid = (3.4 * torch.rand(1, *(1, 3, 6)[-axes:], axes, dtype=dtype) - 1.7).requires_grad_()
        with torch.enable_grad():
            y = F.grid_sample(x, grid, modes[mode], padding, align)
        upstream = torch.randn_like(y)
        expected = [gradient.numpy() for gradient in torch.autograd.grad(y, (x, grid), upstream)]
        inputs = {"dY": upstream.numpy(), "X": x.detach().numpy(), "grid": grid.detach().numpy()}
        outputs = dict(zip(("dX", "dGrid"), expected, strict=True))
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": int(align)}
        node = make_node("GridSampleGrad", inputs, outputs, domain="tract.spatial", **attributes)  # type: ignore[arg-type]
        folder = out / f"{axes}d_{mode}_{padding}_align{int(align)}"
        write_case(folder, make_model([node], inputs, outputs), (list(inputs.values()), expected))


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    exports(Path(sys.argv[1], "patterns"))
    quantized(Path(sys.argv[1], "patterns"))
    gradients(Path(sys.argv[1], "gradient"))
