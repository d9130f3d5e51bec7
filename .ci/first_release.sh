#!/usr/bin/env bash
# Installs this commit from git, away from the checkout. With it, the manual of the first release
# must run, and the IR and the batch folder that the release wrote must open.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PATH="$root/.venv/bin:$PATH"
python -m pip install --quiet --no-deps --target current "git+file://$root@$(git -C "$root" rev-parse HEAD)"
mkdir release
git -C "$root" archive 453e93d | tar -x -C release

released() { PYTHONPATH=release python -m hlo_frontend "$@"; }
current() { PYTHONPATH=current python -m hlo_frontend "$@"; }

cat >model.py <<'PYTHON'
import jax.numpy as jnp

def forward(x):
    return jnp.zeros(8).at[jnp.argsort(x) % 4].add(jnp.abs(jnp.fft.fft(x))).cumsum().round(2)
PYTHON
python -c 'import numpy as np; np.save("x.npy", np.arange(8, 0, -1, "f4") ** 2)'
released run model.py:forward --input x.npy | tail -1 >expected
for target in linalg-ext upstream iree; do
  released lower model.py:forward --arg 'f32[8]' --target $target -o $target.mlir
  current run $target.mlir --input x.npy | tail -1 | diff - expected
done
released batch release/tests/forms/{stablehlo,mhlo}.mlir -o lowered
current batch release/tests/forms/{stablehlo,mhlo}.mlir -o lowered --check

rm -r release/{conversion,hlo_frontend,typeconv}
mv current/* release
cd release && python -m pytest -q -n auto --noconftest tests/test_docs.py # its fixtures use internal names
