"""Measures every speed target, and prints the tables of docs/performance.md."""

import argparse
from pathlib import Path

import chart
import compiling
import converting
import full_size
import growing
import running
import symbolic


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", type=Path, help="a folder of .mlir files, for the batch row")
    parser.add_argument("--chart", type=Path, metavar="OUT.svg", help="draws the speed-ups")
    options = parser.parse_args()

    converted = [*converting.rows(options.modules)]  # first: a child counts our memory as its own
    models = full_size.measure_all()
    print()
    runs = running.measure_all()
    rows = [*full_size.rows(models), *running.rows(runs), *symbolic.rows()]
    rows += *compiling.rows(), *converted
    print("\n| What | Against | Measured | Target | Met |\n| --- | --- | --- | --- | --- |")
    for *cells, is_met in rows:
        print(f"| {' | '.join(cells)} | {'yes' if is_met else '**no**'} |")
    print()
    growing.measure_all()
    if options.chart:
        options.chart.write_text(chart.speed_ups({k: x.jax / x.native for k, x in models.items()}))


if __name__ == "__main__":
    main()
