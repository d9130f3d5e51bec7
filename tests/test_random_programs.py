"""HLO_FRONTEND_PROGRAMS sets how many programs run, and HLO_FRONTEND_SEED which."""

import os
import warnings

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from jax.extend.core import jaxpr_as_fun
from random_programs import programs

import hlo_frontend as hf
from conversion.engines.program import Program
from conversion.engines.tools import OWN_ENGINES
from conversion.rewrite.passes import PassManager
from hlo_frontend.pipeline import steps_for
from hlo_frontend.source import entry_of

pytestmark = pytest.mark.slow

FUSED = steps_for("linalg-ext")
UNFUSED = [step for step in FUSED if "fuse" not in step.name]


def assert_every_way_agrees(jaxpr, args):
    eager = jaxpr_as_fun(jaxpr)
    jitted = jax.jit(eager, keep_unused=True)
    source = hf.export(jitted, *args)
    try:
        assert_every_way_gives(jitted(*args), source, args)
    except AssertionError:
        # XLA's fusion has faults of its own, which running one op at a time avoids.
        assert_every_way_gives(eager(*args), source, args)
        warnings.warn(f"jit differs from eager JAX, and from us, on\n{jaxpr}", stacklevel=1)


def assert_every_way_gives(expected, source, args):
    for name, steps in {"fused": FUSED, "unfused": UNFUSED}.items():
        module = source.clone()
        PassManager(steps).run(module)
        for engine in OWN_ENGINES:
            found = Program(module, entry_of(module), engine)(*args)
            for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
                np.testing.assert_array_equal(ours, theirs, f"{name}, on {engine}", strict=True)


@pytest.mark.usefixtures("every_kernel_optimised")
@seed(int(os.environ.get("HLO_FRONTEND_SEED", "0")))
@settings(
    max_examples=int(os.environ.get("HLO_FRONTEND_PROGRAMS", "30")),
    phases=[Phase.generate],  # `hlo-frontend reduce` shrinks a program further, and sooner
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(programs())
def test_both_engines_agree_with_jax_with_and_without_fusion(program):
    assert_every_way_agrees(*program)
