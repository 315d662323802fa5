"""Check that the generated files in models/ are what their scripts write.

    python verify.py [--all]

It runs demos.py into a temporary folder. With --all it also runs the scripts that need PyTorch, and
reports stored files that no script writes. Floats may differ by rounding, and all else must be equal.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from PIL import Image

SCRIPTS = Path(__file__).resolve().parent
MODELS = SCRIPTS.parent
NOT_GENERATED = {"README.md", "nnef", "scripts"}
# Relative and absolute, by type. Other types must be equal.
TOLERANCES = {"float64": 1e-9, "float32": 1e-5, "float16": 2e-3}


def array_differences(stored: np.ndarray, fresh: np.ndarray, where: str) -> Iterator[str]:
    if (stored.dtype, stored.shape) != (fresh.dtype, fresh.shape):
        yield f"{where} is {stored.dtype}{list(stored.shape)}, expected {fresh.dtype}{list(fresh.shape)}"
    elif tolerance := TOLERANCES.get(stored.dtype.name):
        if wrong := np.count_nonzero(~np.isclose(stored, fresh, tolerance, tolerance, equal_nan=True)):
            yield f"{where} differs in {wrong} of {stored.size} values"
    elif stored.tolist() != fresh.tolist():
        yield f"{where} differs"


def proto_differences(stored: Any, fresh: Any, where: str) -> Iterator[str]:
    """Walks two messages, lists or scalars side by side, so that tensors are found at any depth."""
    if stored == fresh:
        return
    if isinstance(stored, onnx.TensorProto):
        yield from proto_differences(stored.name, fresh.name, f"{where}.name")
        yield from array_differences(numpy_helper.to_array(stored), numpy_helper.to_array(fresh), where)
    elif hasattr(stored, "ListFields"):
        for name in sorted({field.name for message in (stored, fresh) for field, _ in message.ListFields()}):
            yield from proto_differences(getattr(stored, name), getattr(fresh, name), f"{where}.{name}")
    elif isinstance(stored, str | bytes | int | float):
        yield f"{where} is {stored!r}, expected {fresh!r}"
    elif len(stored) != len(fresh):
        yield f"{where} has {len(stored)} items, expected {len(fresh)}"
    else:
        for index, (stored_item, fresh_item) in enumerate(zip(stored, fresh, strict=True)):
            yield from proto_differences(stored_item, fresh_item, f"{where}[{index}]")


def file_differences(stored: Path, fresh: Path) -> Iterator[str]:
    if not stored.exists():
        yield "it is missing"
    elif stored.suffix == ".png":
        stored_pixels, fresh_pixels = (np.asarray(Image.open(path).convert("RGB"), int) for path in (stored, fresh))
        # A value that lies halfway may be rounded to either level.
        if stored_pixels.shape != fresh_pixels.shape or np.abs(stored_pixels - fresh_pixels).max() > 1:
            yield "the picture differs"
    elif stored.suffix == ".onnx":
        yield from proto_differences(onnx.load(stored), onnx.load(fresh), "model")
    else:
        yield from proto_differences(onnx.load_tensor(stored), onnx.load_tensor(fresh), "tensor")


def files(folder: Path) -> set[Path]:
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def compare(folder: Path, is_complete: bool) -> list[str]:
    """What is wrong with models/, given a folder that the scripts have just written."""
    written = files(folder)
    if not written:
        return ["the scripts wrote nothing"]
    problems = [f"{name}: {text}" for name in written for text in file_differences(MODELS / name, folder / name)]
    if is_complete:
        orphans = (name for name in files(MODELS) - written if name.parts[0] not in NOT_GENERATED)
        problems += [f"{name}: no script writes it" for name in orphans]
    return sorted(problems)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--all", action="store_true", help="also run the scripts that need PyTorch")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runs = {"demos.py": folder} | ({"edge_cases.py": folder / "edge", "patterns.py": folder} if args.all else {})
        for script, out in runs.items():
            subprocess.run([sys.executable, SCRIPTS / script, out], check=True)
        if problems := compare(folder, args.all):
            sys.exit("\n".join(["models/ is not what its scripts write:", *problems]))
        print(f"{len(files(folder))} files in models/ are what their scripts write")


if __name__ == "__main__":
    main()
