"""Time TensorFlow's argmax pooling, as tf2onnx writes it, beside onnxruntime on one thread.

python argmax.py PROGRAM
"""

import json
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.parser import parse_model

# Pools channel-first, and then renumbers the indices for a channel-last tensor.
GRAPH = """<ir_version: 9, opset_import: ["": 17]>
argmax (float[1, height, width, channels] x) => (int64[1, ?, ?, channels] y) <int64 zero = {0}, int64 one = {1}> {
    shape = Shape(x)
    n, h, w, c = Split(shape)
    planar = Transpose<perm = [0, 3, 1, 2]>(x)
    maxima, flat = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(planar)
    last = Transpose<perm = [0, 2, 3, 1]>(flat)
    plane = Mul(h, w)
    pixel = Mod(last, plane)
    start = Mul(pixel, c)
    count = Squeeze(c)
    channel = Range(zero, count, one)
    y = Add(start, channel)
}"""


def main() -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    print("| Input | onnxruntime, ms | Ours, ms |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "argmax.onnx")
        onnx.save(parse_model(GRAPH), path)
        session = onnxruntime.InferenceSession(path, options)
        for shape in ([1, 64, 64, 32], [1, 30, 46, 7], [1, 180, 240, 64]):
            run = partial(session.run, None, {"x": np.random.default_rng(0).random(shape, np.float32)})
            command = [sys.argv[1], "bench", str(path), "--json", "--shape", ",".join(map(str, shape))]
            theirs, ours = [], []
            for _ in range(3):
                theirs.append(1e3 * float(np.median(timeit.repeat(run, number=1, repeat=30))))
                ours.append(json.loads(subprocess.check_output(command))["median_ms"])
            print(f"| {shape} | {min(theirs):.3g} | {min(ours):.3g} |")


if __name__ == "__main__":
    main()
