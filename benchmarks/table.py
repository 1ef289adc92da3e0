"""Measure the table of docs/performance.md by compare.py's method, and check it against the goals.

    python benchmarks/table.py --returnn peer/bin/python --chart docs/images/speed.png

The exit status is 1 if the contenders disagree on a result. A missed goal is marked, and with --strict it fails too.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import time

import compare

RIVALS = {"RETURNN": "rf", "raw": "raw", "raw-best": "raw-best"}
# The workload with its options, our implementation, and the speed-up that we aim at over each rival.
ROWS = [
    ("conformer_ctc", "rf", {"RETURNN": 2.0, "raw": 1.5, "raw-best": 0.93}),
    ("conformer_ctc --shortest 1 --frames 250", "rf", {"RETURNN": 1.4, "raw": 1.03}),
    ("transformer_aed", "rf", {"RETURNN": 1.9, "raw": 1.28, "raw-best": 0.95}),
    ("transformer_aed --shortest 1 --tokens 20", "rf", {"RETURNN": 1.5, "raw": 0.95}),
    ("lstm", "rf", {"RETURNN": 4.3, "raw": 0.92}),
    ("beam_search", "rf", {"RETURNN": 3.5, "raw": 1.0}),
    ("builtin_search", "builtin", {"RETURNN": 4.0, "raw": None, "raw-best": None}),
    ("whole_process", "rf", {"RETURNN": 2.5, "raw": 0.9}),
    ("op_overhead", "rf", {"RETURNN": 4.0, "raw": None}),
]
LONGER = {
    "conformer_ctc": "--frames 4000",
    "transformer_aed": "--tokens 320",
    "lstm": "--frames 1000",
    "beam_search": "--length 400",
}
VARIATIONS = {
    "Dropout 0.1": "--dropout 0.1 --steps 8",
    "Two threads": "--threads 2 --steps 8",
    "10x length": "{longer} --steps 2",
    "10x batch": "--batch-factor 10 --steps 2",
}
MEMORY_GOALS = {"conformer_ctc": 0.6, "transformer_aed": 0.6}  # Our step memory as a share of RETURNN's.
IMPORT_GOAL = 1.5


def measure(row, ours, rivals, returnn, runs):
    """Our median speed-up over each rival, and our median share of RETURNN's step memory if that is measured."""
    workload, *options = row.split()
    contenders = {"ours": f"{sys.executable}:{ours}"}
    contenders |= {name: f"{returnn if name == 'RETURNN' else sys.executable}:{RIVALS[name]}" for name in rivals}
    rounds = [compare.side_by_side(workload, contenders, options) for _ in range(runs)]
    for results in rounds:
        checks = {name: result["check"] for name, result in results.items()}
        agree = all(math.isclose(check, checks["ours"], rel_tol=1e-3) for check in checks.values())
        if not agree and "--dropout" not in options:  # Each contender draws its own masks.
            sys.exit(f"{row}: the results differ: {checks}")

    def ratio(key, above, below):
        return statistics.median(results[above][key] / results[below][key] for results in rounds)

    memory = ratio("step_rss_mb", "ours", "RETURNN") if row in MEMORY_GOALS else None
    return {name: ratio("seconds", name, "ours") for name in rivals}, memory


def import_time(runs=21):
    """The time of a process that imports seqloom, as a multiple of one that imports NumPy."""

    def seconds(module):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", f"import {module}"], check=True, env=os.environ | compare.ENVIRONMENT)
        return time.perf_counter() - start

    return statistics.median(seconds("seqloom") / seconds("numpy") for _ in range(runs))


def print_variations(workloads, returnn, runs):
    print("| Over RETURNN, over `raw` | " + " | ".join(VARIATIONS) + " |\n" + "|---" * (len(VARIATIONS) + 1) + "|")
    for workload in workloads:
        cells = []
        for options in VARIATIONS.values():
            if "--dropout" in options and workload in ("lstm", "beam_search"):
                cells.append("")
                continue
            row = f"varied --workload {workload} {options.format(longer=LONGER[workload])}"
            speedups, _ = measure(row, "rf", ["RETURNN", "raw"], returnn, runs)
            cells.append(", ".join(f"{speedup:.2f}" for speedup in speedups.values()))
        print(f"| `{workload}` | " + " | ".join(cells) + " |", flush=True)


def draw(speedups, path):
    """Bars of each contender's speed as a multiple of RETURNN's."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 0.55 * len(speedups) + 1), layout="constrained")
    axis = figure.add_subplot()
    bars = {"seqloom": "#1f77b4", "raw": "#c7c7c7", "raw-best": "#7f7f7f"}
    for offset, (name, colour) in enumerate(bars.items(), -1):
        rows = {i: row for i, row in enumerate(speedups.values()) if name in ("seqloom", *row)}
        speeds = [row["RETURNN"] / row.get(name, 1) for row in rows.values()]
        drawn = axis.barh([i + 0.28 * offset for i in rows], speeds, 0.28, color=colour, label=name)
        axis.bar_label(drawn, fmt="%.2f", padding=2, fontsize="x-small")
    axis.axvline(1, color="black", linewidth=0.8)
    axis.set_yticks(range(len(speedups)), [row.replace(" ", "\n", 1) for row in speedups], fontsize="small")
    axis.invert_yaxis()
    axis.margins(x=0.08)
    axis.set_xlabel("speed as a multiple of RETURNN's")
    axis.legend()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--returnn", required=True, metavar="PYTHON", help="the Python of an environment with RETURNN")
    parser.add_argument("--only", nargs="+", choices=sorted({row.split()[0] for row, _, _ in ROWS}), metavar="WORKLOAD")
    parser.add_argument("--runs", type=int, default=3, help="the figures are the medians of so many runs")
    parser.add_argument("--chart", metavar="FILE", help="draw the figures too")
    parser.add_argument("--strict", action="store_true", help="fail if a goal is missed")
    parser.add_argument("--varied", action="store_true", help="measure dropout, two threads and larger sizes instead")
    args = parser.parse_args()
    if args.varied:
        return print_variations([name for name in LONGER if name in (args.only or LONGER)], args.returnn, args.runs)

    print("| Workload | " + " | ".join(f"Over {name} (goal)" for name in RIVALS) + " | Step memory (goal) |")
    print("|---" * (len(RIVALS) + 2) + "|")
    table, missed = {}, False
    for row, ours, goals in ROWS:
        if args.only and row.split()[0] not in args.only:
            continue
        table[row], memory = measure(row, ours, goals, args.returnn, args.runs)
        cells = dict.fromkeys([*RIVALS, "memory"], "")
        for name, goal in goals.items():
            short = goal and table[row][name] < goal
            cells[name] = f"{table[row][name]:.2f}" + (f" ({goal}{', missed' * short})" if goal else "")
        if memory is not None:
            cells["memory"] = f"{memory:.0%} ({MEMORY_GOALS[row]:.0%}{', missed' * (memory > MEMORY_GOALS[row])})"
        missed |= any("missed" in cell for cell in cells.values())
        print(f"| `{row}` | " + " | ".join(cells.values()) + " |", flush=True)
    slower = import_time()
    print(f"\n`import seqloom` takes {slower:.2f} times as long as `import numpy` (goal: {IMPORT_GOAL}).")
    if args.chart:
        draw(table, args.chart)
    return int(args.strict and (missed or slower > IMPORT_GOAL))


if __name__ == "__main__":
    sys.exit(main())
