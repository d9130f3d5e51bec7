"""How long it takes from a module's text to its first result."""

import subprocess
import sys
import tempfile
from pathlib import Path

from converting import PEERS, transformer
from measure import in_turns, iree, speed_row, usage, wall_time

IREE_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)


def rows():
    with tempfile.TemporaryDirectory() as name:
        path = transformer(Path(name), 3)

        def reported(side):
            return float(subprocess.check_output([sys.executable, PEERS, side, path]))

        own, xla, iree_compile = in_turns(
            lambda: reported("first_native"),
            lambda: reported("first_xla"),
            lambda: wall_time(lambda: usage(iree("iree-compile"), *IREE_FLAGS, path, "-o", "-")),
            rounds=5,
        )
    yield speed_row("Text to first result, 2,000 ops", "XLA", own, xla, 1.5)
    yield speed_row("The same", "`iree-compile`", own, iree_compile, 5)


if __name__ == "__main__":
    print(*rows(), sep="\n")
