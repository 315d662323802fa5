"""Time the Vulkan offload beside PyTorch on CUDA, in one run.

    python gpu.py --product PATH [--csv FILE] FOLDER...

Folders are those of workloads.py, or the msda_* exports of export_models.py.

Host to host starts from tensors in pageable memory and ends with new ones.
Device time is that of 20 launches in a row between two timestamps, with the
inputs on the device: a CUDA graph on one side, a command buffer on the other.
Each contender keeps the best of three rounds.
"""

import argparse
import json
import math
import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from peers import Case, median_ms, torch_operator
from table import Row, write_csv

LAUNCHES = 20
ROUNDS = 3
Operator = Callable[..., list[Any]]


def deformable_attention(case: Case) -> Operator:
    """The grid_sample formulation that Deformable DETR and its heirs export."""
    sides = {8400: (80, 40, 20), 3024: (12, 24, 48)}[case.inputs[0].shape[1]]

    def run(value: torch.Tensor, where: torch.Tensor, weights: torch.Tensor) -> list[Any]:
        (batch, _, heads, channels), queries = value.shape, where.shape[1]
        grids, samples = 2 * where - 1, []
        for level, (image, side) in enumerate(zip(value.split([s * s for s in sides], 1), sides, strict=True)):
            image = image.flatten(2).transpose(1, 2).reshape(batch * heads, channels, side, side)
            grid = grids[:, :, :, level].transpose(1, 2).flatten(0, 1)
            samples.append(F.grid_sample(image, grid, align_corners=False))
        weights = weights.transpose(1, 2).reshape(batch * heads, 1, queries, -1)
        summed = (torch.stack(samples, -2).flatten(-2) * weights).sum(-1)
        return [summed.view(batch, heads * channels, queries).transpose(1, 2).contiguous()]

    return run


def device_ms(operator: Operator, inputs: list[torch.Tensor]) -> float:
    operator(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(LAUNCHES):
            operator(*inputs)
    times = []
    for _ in range(9):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / LAUNCHES)
    return float(statistics.median(times))


def product_ms(product: str, case: Case, key: str, *flags: str) -> float:
    command = [product, "bench", str(case.folder), "--seconds=0.1", "--json", *flags]
    return float(json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[key])


def measure(product: str, case: Case) -> dict[str, float]:
    operator, arrays = torch_operator(case) or (deformable_attention(case), case.inputs)
    host = [torch.from_numpy(array) for array in arrays]
    resident = [tensor.cuda() for tensor in host]
    timers: dict[str, Callable[[], float]] = {
        "CUDA host": lambda: median_ms(lambda: [y.cpu() for y in operator(*(x.cuda() for x in host))]),
        "Vulkan host": lambda: product_ms(product, case, "median_ms", "--backend=vulkan"),
        "CUDA device": lambda: device_ms(operator, resident),
        "Vulkan device": lambda: product_ms(product, case, "device_ms", "--backend=vulkan", "--device-time"),
        "cpu": lambda: product_ms(product, case, "median_ms"),
        "auto": lambda: product_ms(product, case, "median_ms", "--backend=auto"),
    }
    ms = dict.fromkeys(timers, math.inf)
    for _ in range(ROUNDS):
        ms = {name: min(ms[name], timer()) for name, timer in timers.items()}
    return ms | {
        "host ratio": ms["CUDA host"] / ms["Vulkan host"],
        "device ratio": ms["CUDA device"] / ms["Vulkan device"],
        "auto / best": ms["auto"] / min(ms["cpu"], ms["Vulkan host"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--product", required=True, help="path of the tract-spatial program")
    parser.add_argument("--csv", type=Path, help="also write the rows to this file")
    args = parser.parse_args()
    named: list[Row] = []
    rows: list[dict[str, float]] = []
    for folder in args.folders:
        case = Case(folder, threads=1)
        row = measure(args.product, case)
        if folder == args.folders[0]:
            print("| workload |", " | ".join(row), "|\n|" + " --- |" * (len(row) + 1))
        print(f"| {folder.name} |", " | ".join(f"{value:.3g}" for value in row.values()), "|", flush=True)
        named.append({"workload": folder.name, **row})
        if case.op:
            rows.append(row)
    for ratio in ("host ratio", "device ratio") if rows else ():
        values = [row[ratio] for row in rows]
        print(f"{ratio}: geometric mean {statistics.geometric_mean(values):.2f}, worst {min(values):.2f}")
    if args.csv:
        write_csv(args.csv, list(named[0]), named)


if __name__ == "__main__":
    main()
