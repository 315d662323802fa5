"""Time the Vulkan offload beside PyTorch on CUDA, in one run.

    python gpu.py --product PATH [--threads N] [--rounds N] [--csv FILE] FOLDER...

Folders are those of workloads.py, or the msda_* exports of export_models.py.

Host to host starts from tensors in pageable memory and ends with new ones.
In place starts from inputs that the device reads by itself. It is timed where
over 4 MB move, beside the bus: the same bytes between pinned memory and the device.
Device time is that of 20 launches in a row between two timestamps, with the
inputs on the device: a CUDA graph on one side, a command buffer on the other.
For it, the batch is scaled up until CUDA takes over 10 microseconds.
Each contender keeps its best round.
"""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from peers import Case, median_ms, torch_operator
from table import cell, write_csv
from workloads import ALL, Deform, Pool, Resize, Roi, Sample, Unpool, write

LAUNCHES = 20
MIN_DEVICE_MS = 0.01
MIN_IN_PLACE_BYTES = 4_000_000
RATIOS = ["host ratio", "in place / bus", "device ratio", "auto / best"]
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


def operator_of(case: Case) -> tuple[Operator, list[torch.Tensor]]:
    operator, arrays = torch_operator(case) or (deformable_attention(case), case.inputs)
    return operator, [torch.from_numpy(array) for array in arrays]


def cuda_device_ms(case: Case) -> float:
    operator, host = operator_of(case)
    return device_ms(operator, [tensor.cuda() for tensor in host])


def cuda_host_ms(case: Case) -> float:
    operator, host = operator_of(case)
    return median_ms(lambda: [y.cpu() for y in operator(*(x.cuda() for x in host))])


def bus_ms(case: Case) -> float:
    up = [torch.from_numpy(array).pin_memory() for array in case.inputs]
    down = [torch.from_numpy(array).pin_memory() for array in case.outputs]
    copies = [(tensor.cuda(), tensor) for tensor in up] + [(tensor, tensor.cuda()) for tensor in down]

    def run() -> list[Any]:
        done = [to.copy_(source, non_blocking=True) for to, source in copies]
        torch.cuda.synchronize()
        return done

    return median_ms(run)


def scaled_up(case: Case, scratch: Path) -> tuple[Case, int]:
    """The workload with enough items or boxes that its time is not that of a launch, and their factor."""
    workload, scale = ALL.get(case.folder.name), 1
    while isinstance(workload, Sample | Pool | Unpool | Resize | Deform | Roi):
        if (ms := cuda_device_ms(case)) > MIN_DEVICE_MS:
            break
        scale *= math.ceil(1.2 * MIN_DEVICE_MS / ms)
        if isinstance(workload, Roi):
            larger: Any = replace(workload, boxes=scale * workload.boxes)
        else:
            larger = replace(workload, image=(scale * workload.image[0], *workload.image[1:]))
        write(scratch / case.folder.name, *larger.build(np.random.default_rng(0)))
        case = Case(scratch / case.folder.name, case.threads)
    return case, scale


def product_ms(product: str, case: Case, *flags: str, key: str = "median_ms") -> float:
    command = [product, "bench", str(case.folder), "--seconds=0.05", f"--threads={case.threads}", "--json", *flags]
    return float(json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[key])


def measure(product: str, case: Case, rounds: int, scratch: Path) -> dict[str, float]:
    large, scale = scaled_up(case, scratch)
    moves_much = sum(array.nbytes for array in case.inputs + case.outputs) > MIN_IN_PLACE_BYTES
    bench = partial(product_ms, product)
    timers: dict[str, Callable[[], float]] = {
        "CUDA host": lambda: cuda_host_ms(case),
        "Vulkan host": lambda: bench(case, "--backend=vulkan"),
        "bus": lambda: bus_ms(case) if moves_much else math.nan,
        "in place": lambda: bench(case, "--backend=vulkan", "--in-place") if moves_much else math.nan,
        "CUDA device": lambda: cuda_device_ms(large),
        "Vulkan device": lambda: bench(large, "--backend=vulkan", "--device-time", key="device_ms"),
        "cpu": lambda: bench(case),
        "auto": lambda: bench(case, "--backend=auto"),
    }
    times = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    ms = {name: min(each[name] for each in times) for name in timers}
    return ms | {
        "scale": scale,
        "host ratio": ms["CUDA host"] / ms["Vulkan host"],
        "in place / bus": ms["in place"] / ms["bus"],
        "device ratio": ms["CUDA device"] / ms["Vulkan device"],
        "auto / best": ms["auto"] / min(ms["cpu"], ms["Vulkan host"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--product", required=True, help="path of the tract-spatial program")
    parser.add_argument("--threads", type=int, default=4, help="of the product's executor, which copy and compute")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--csv", type=Path, help="also write the rows to this file")
    args = parser.parse_args()
    rows: dict[str, dict[str, float]] = {}
    for folder in args.folders:
        with tempfile.TemporaryDirectory() as scratch:
            row = measure(args.product, Case(folder, args.threads), args.rounds, Path(scratch))
        if not rows:
            print("| workload |", " | ".join(row), "|\n|" + " --- |" * (len(row) + 1))
        print(f"| {folder.name} |", " | ".join(map(cell, row.values())), "|", flush=True)
        rows[folder.name] = row
        if args.csv:
            write_csv(args.csv, ["workload", *row], [{"workload": name, **ms} for name, ms in rows.items()])
    for ratio in RATIOS:
        if values := [row[ratio] for row in rows.values() if math.isfinite(row[ratio])]:
            mean = statistics.geometric_mean(values)
            print(f"{ratio}: geometric mean {mean:.2f}, from {min(values):.2f} to {max(values):.2f}")


if __name__ == "__main__":
    main()
