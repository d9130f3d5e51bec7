"""Writes a case as files, for a harness that is not Python."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from conversion.dialects.builtin import Module
from conversion.runtime.arrays import Array
from hlo_frontend.checking.compare import RTOL, precision_of
from hlo_frontend.checking.verdict import Trial

VERSION = 1


def save_case(root: Path, name: str, label: str, trial: Trial, lowered: Module) -> None:
    """Writes one case to its folder. `case.json` is written last, and so marks it as whole."""
    folder = root / name / re.sub(r"\W+", "-", label)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "case.json").unlink(missing_ok=True)
    (folder / "hlo.mlir").write_text(str(trial.module), encoding="utf-8")
    (folder / "lowered.mlir").write_text(str(lowered), encoding="utf-8")
    description = {
        "version": VERSION,
        "function": f"jax.{name}",
        "target": trial.settings.lowered_target,
        "inputs": _saved(folder, "input", trial.inputs),
        "expected": _saved(folder, "expected", trial.theirs),
    }
    (folder / "case.json").write_text(json.dumps(description, indent=1), encoding="utf-8")


def _saved(folder: Path, role: str, arrays: Sequence[Array]) -> list[dict[str, Any]]:
    entries = []
    for position, array in enumerate(arrays):
        np.save(folder / (file := f"{role}_{position}.npy"), np.array(array, order="C"))
        bound = {"rtol": RTOL.get(precision_of(array), 0)} if role == "expected" else {}
        entries.append({"file": file, "dtype": array.dtype.name, "shape": array.shape, **bound})
    return entries
