"""Draw the one-thread speed-ups that `peers.py --csv` wrote as a bar chart.

python chart.py ROWS.csv OUT.svg
"""

import argparse
import csv
import math
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

ROWS_PER_COLUMN = 60
ROW_INCHES = 0.15
COLUMN_INCHES = 3.4
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 7, "font.sans-serif": ["DejaVu Sans", "Arial"]}


def family(name: str) -> str:
    return name.split("-")[0]


def draw(ratios: dict[str, float]) -> Figure:
    """Bars start at 1x, so that a loss points left. Long lists wrap into columns."""
    families = sorted({family(name) for name in ratios}, reverse=True)
    names = sorted(ratios, key=lambda name: (families.index(family(name)), -ratios[name]))
    columns = math.ceil(len(names) / ROWS_PER_COLUMN)
    rows = math.ceil(len(names) / columns)
    low, high = min(1, *ratios.values()) / 1.2, max(2, *ratios.values()) * 1.8
    ticks = [2.0**power for power in range(math.ceil(math.log2(low)), math.floor(math.log2(high)) + 1, 2)]

    figure = Figure(figsize=(COLUMN_INCHES * max(columns, 2), ROW_INCHES * rows + 0.5), layout="constrained")
    figure.supxlabel("time of the fastest peer / time of tract-spatial", fontsize=8)
    for column in range(columns):
        axes = figure.add_subplot(1, columns, column + 1, xscale="log")
        shown = names[column * rows : (column + 1) * rows]
        for row, name in enumerate(shown):
            axes.barh(row, ratios[name] - 1, left=1, color=f"C{families.index(family(name))}", zorder=2)
            axes.text(max(ratios[name], 1) * 1.04, row, f"{ratios[name]:.3g}", va="center", fontsize=6)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.axvline(2, color="grey", linewidth=0.6, linestyle="--", zorder=1)
        axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
        axes.set_yticks(range(len(shown)), shown)
        axes.set(xlim=(low, high), ylim=(rows - 0.4, -0.6))
        axes.minorticks_off()
        axes.tick_params(left=False, pad=1)
        axes.spines[["left", "right", "top"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="the file that `peers.py --csv` wrote")
    parser.add_argument("out", type=Path, help="the SVG file to write")
    args = parser.parse_args()
    with args.rows.open(newline="") as file:
        ratios = {row["workload"]: float(row["speed-up"]) for row in csv.DictReader(file) if row["threads"] == "1"}
    if not ratios:
        parser.error(f"{args.rows} has no rows for one thread")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(STYLE):
        draw(ratios).savefig(args.out, metadata={"Date": None})


if __name__ == "__main__":
    main()
