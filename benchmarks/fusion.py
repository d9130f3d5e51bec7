"""Counts the linalg ops that our fusion and MLIR's leave of the same unfused IR.

python benchmarks/fusion.py [WORKLOAD ...]
"""

import re
import shutil
import subprocess
import sys

from workloads import WORKLOADS

import hlo_frontend as hf
from conversion.rewrite.passes import PassManager
from hlo_frontend.pipeline import steps_for

COLUMNS = {
    "default pipeline": "linalg-fuse-producers",
    "ours": "linalg-fuse-elementwise-ops",
    "ours, repeating work": "linalg-fuse-elementwise-ops{repeat-work}",
}


def unfused(name):
    """For the upstream target, so that mlir-opt can read it."""
    function, args = WORKLOADS[name]()
    module = hf.export(function, *args)
    PassManager(step for step in steps_for("upstream") if "fuse" not in step.name).run(module)
    return str(module)


def count(text):
    return len(re.findall(r"= linalg\.(?!index)", text))


def counts(name):
    text = unfused(name)
    tool = shutil.which("mlir-opt-22") or "mlir-opt"
    stock = subprocess.check_output(
        [tool, "--linalg-fuse-elementwise-ops", "--cse"], input=text, text=True
    )
    ours = {label: count(hf.opt(text, fusion, "cse")) for label, fusion in COLUMNS.items()}
    return {"unfused": count(text), "mlir-opt": count(stock), **ours}


def main(names):
    labels = ["unfused", "mlir-opt", *COLUMNS]
    totals = dict.fromkeys(labels, 0)
    print("| Workload |", " | ".join(labels), "|\n| --- |", "---: | " * len(labels))
    for name in names or WORKLOADS:
        row = counts(name)
        totals = {label: totals[label] + row[label] for label in labels}
        print("|", " | ".join(map(str, [name, *row.values()])), "|", flush=True)
    print("|", " | ".join(map(str, ["total", *totals.values()])), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
