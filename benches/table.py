"""The CSV files of docs/performance.md: a row per measurement, with figures to three digits."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

Row = Mapping[str, str | float]


def cell(value: str | float) -> str:
    return value if isinstance(value, str) else f"{float(f'{value:.3g}'):g}"


def write_csv(path: Path, columns: Sequence[str], rows: Sequence[Row], append: bool = False) -> None:
    """A column that a row lacks stays empty."""
    if append:
        with path.open(newline="") as file:
            if (present := next(csv.reader(file), [])) != list(columns):
                raise ValueError(f"{path} has the columns {present}, expected {list(columns)}")
    with path.open("a" if append else "w", newline="") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        if not append:
            writer.writeheader()
        writer.writerows({column: cell(value) for column, value in row.items()} for row in rows)
