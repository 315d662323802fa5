"""Write the two models that work on a picture, the picture, and the picture straightened.

python demos.py MODELS_DIR
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from cases import make_model, write_case
from onnx.helper import make_node
from onnxruntime import InferenceSession
from PIL import Image

HEIGHT, WIDTH = 240, 320
BARREL = 0.18
# A pixel of the chart is the mean of this many points along each axis, which smooths the edges.
SUBSAMPLES = 8
PALETTE = np.array([[20, 24, 40], [240, 240, 232], [220, 60, 50], [40, 120, 210]], np.uint8)


def chart() -> np.ndarray:
    """A chequerboard with two discs, as a lens with barrel distortion shows it."""
    sizes = (HEIGHT * SUBSAMPLES, WIDTH * SUBSAMPLES)
    y, x = np.meshgrid(*((np.arange(n) + 0.5) * 2 / n - 1 for n in sizes), indexing="ij")
    # The lens moves a point at radius r to r / (1 + BARREL * r^2). This is the inverse.
    discriminant = 1 - 4 * BARREL * (x * x + y * y)
    stretch = 2 / (1 + np.sqrt(np.maximum(discriminant, 0)))
    x, y = x * stretch * WIDTH / 80, y * stretch * HEIGHT / 80
    colour = (np.floor(x) + np.floor(y)).astype(int) % 2
    colour[np.hypot(x + 2, y + 1) < 0.8], colour[np.hypot(x - 2, y - 1) < 0.8] = 2, 3
    colour[discriminant < 0] = 0  # The lens moves no point to the corners.
    points = PALETTE[colour].reshape(HEIGHT, SUBSAMPLES, WIDTH, SUBSAMPLES, 3)
    return np.asarray(points.mean(axis=(1, 3)).round(), np.uint8)


def undistort(picture: np.ndarray) -> onnx.ModelProto:
    """Reads each pixel from where the lens has put it."""
    nodes = [
        make_node("AffineGrid", ["identity", "size"], ["straight"]),
        make_node("ReduceSumSquare", ["straight", "last"], ["radius2"]),
        make_node("Mul", ["radius2", "barrel"], ["bend"]),
        make_node("Add", ["bend", "one"], ["shrink"]),
        make_node("Div", ["straight", "shrink"], ["grid"]),
        make_node("GridSample", ["picture", "grid"], ["undistorted"], padding_mode="border"),
    ]
    constants = {
        "identity": np.eye(2, 3, dtype=np.float32)[None],
        "size": np.array(picture.shape),
        "last": np.array([-1]),
        "barrel": np.array(BARREL, np.float32),
        "one": np.array(1, np.float32),
    }
    return make_model(nodes, {"picture": picture}, {"undistorted": picture}, constants)


def segment(picture: np.ndarray) -> onnx.ModelProto:
    """A SegNet in small: scores each palette colour, pools, unpools, and spreads the scores."""
    colours, window = PALETTE.astype(np.float32) / 255, {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        make_node("Conv", ["picture", "weights", "biases"], ["nearness"]),
        make_node("Relu", ["nearness"], ["scores"]),
        make_node("MaxPool", ["scores"], ["pooled", "indices"], **window),  # type: ignore[arg-type]
        make_node("MaxUnpool", ["pooled", "indices"], ["sparse"], **window),  # type: ignore[arg-type]
        make_node("Conv", ["sparse", "spread"], ["classes"], group=len(colours), pads=[1] * 4),
    ]
    constants = {
        "weights": 2 * colours[:, :, None, None],
        "biases": 2 - (colours**2).sum(1),
        "spread": np.ones((len(colours), 1, 3, 3), np.float32),
    }
    classes = np.empty((1, len(colours), *picture.shape[2:]), np.float32)
    return make_model(nodes, {"picture": picture}, {"classes": classes}, constants)


def main() -> None:
    out, pixels = Path(sys.argv[1]), chart()
    Image.fromarray(pixels).save(out / "chart.png", optimize=True)
    picture = (pixels.transpose(2, 0, 1)[None] / 255).astype(np.float32)
    (straight,) = InferenceSession(undistort(picture).SerializeToString()).run(None, {"picture": picture})
    straight_pixels = (255 * straight[0].transpose(1, 2, 0)).round().astype(np.uint8)
    Image.fromarray(straight_pixels).save(out / "undistorted.png", optimize=True)
    for build in (undistort, segment):
        onnx.save(build(picture), out / f"{build.__name__}.onnx")
        # The same network at a size whose tensors are small enough to keep.
        small = np.ascontiguousarray(picture[:, :, ::10, ::10])
        model = build(small)
        session = InferenceSession(model.SerializeToString())
        sets = [([x], session.run(None, {"picture": x})) for x in (small, small[..., ::-1].copy())]
        write_case(out / "patterns" / build.__name__, model, *sets)


if __name__ == "__main__":
    main()
