"""Runs one program through us and through JAX."""

from typing import Any

import jax
import numpy as np

from conversion.execute.arrays import Array
from conversion.execute.program import Program
from hlo_frontend.api import lower
from hlo_frontend.checking.compare import Tolerance, difference
from hlo_frontend.checking.inputs import random_inputs
from hlo_frontend.checking.oracle import run_on_xla
from hlo_frontend.checking.report import Report
from hlo_frontend.importers.traced import plain_array
from hlo_frontend.source import entry_of, resolve


def check(
    source: Any,
    *args: Any,
    engine: str = "native",
    target: str = "linalg-ext",
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
) -> Report:
    """Where `args` are missing, or are only shapes, the inputs are random."""
    resolved = resolve(source, args)._replace(is_borrowed=True)
    lowered = lower(resolved, target=target).module
    program, traced = Program(lowered, entry_of(lowered), engine), resolved.traced
    is_abstract = not args or any(
        isinstance(x, jax.ShapeDtypeStruct) for x in jax.tree.leaves(args)
    )
    theirs: list[Array]
    if traced is None or is_abstract:
        inputs = random_inputs(program.signature.inputs, seed) if is_abstract else args
        ours = program(*inputs)
        theirs = run_on_xla(resolved.module, program.checked(inputs))
    else:
        ours = program(*traced.flatten(args, {}))
        with jax.default_device(jax.devices("cpu")[0]):
            theirs = [np.asarray(plain_array(x)) for x in jax.tree.leaves(traced.reference(*args))]
    if len(ours) != len(theirs):
        return Report(len(theirs), (f"there are {len(ours)} results, but JAX has {len(theirs)}",))
    found = (difference(a, b, Tolerance(rtol, atol)) for a, b in zip(ours, theirs, strict=True))
    return Report(len(ours), tuple(f"result {i} {text}" for i, text in enumerate(found) if text))
