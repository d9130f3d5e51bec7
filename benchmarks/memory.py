"""Peak memory of `hlo-frontend lower` on a module with large weights, in three saved forms.

python benchmarks/memory.py [MEGABYTES]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

SAVE = """
import sys, jax, numpy as np
from pathlib import Path
folder, size, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
weights = np.random.default_rng(0).random((count, size // 4 // count), np.float32)
function = jax.jit(lambda x: sum(x * w for w in weights))
module = function.lower(np.float32(1)).compiler_ir()
with open(folder / "text", "wb") as file:
    module.operation.print(file=file, binary=True)
with open(folder / "bytecode", "wb") as file:
    module.operation.write_bytecode(file)
(folder / "artifact").write_bytes(jax.export.export(function)(np.float32(1)).mlir_module_serialized)
"""


def peak_bytes(command):
    """Of the process and its children together, sampled every 5 ms."""
    process, peak = psutil.Popen(command), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.005)
    assert process.returncode == 0
    return peak


def main(size):
    print("| Form | Constants | File, MB | Peak, MB |\n| --- | ---: | ---: | ---: |")
    for count in (1, 50):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, "-c", SAVE, folder, str(size), str(count)], check=True)
            for form in ("text", "bytecode", "artifact"):
                path = Path(folder, form)
                lower = [sys.executable, "-m", "hlo_frontend", "lower", path, "-o", f"{folder}/out"]
                sizes = path.stat().st_size, peak_bytes(lower)
                print(f"| {form} | {count} |", *(f"{x / 1e6:,.0f} |" for x in sizes), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1] if sys.argv[1:] else 500) * 10**6)
