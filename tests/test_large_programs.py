"""HLO_FRONTEND_LARGE_PROGRAMS sets how many programs run, and HLO_FRONTEND_SEED the first."""

import os

import jax
import numpy as np
import pytest
from large_programs import large_program

import hlo_frontend as hf

pytestmark = pytest.mark.slow

FIRST = int(os.environ.get("HLO_FRONTEND_SEED", "0"))
COUNT = int(os.environ.get("HLO_FRONTEND_LARGE_PROGRAMS", "7"))
MOST_EVALUATED = 100_000
"""Larger arrays run on the native engine alone, since the other would take long."""


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_large_programs_agree_with_jax(seed):
    function, specs, cases = large_program(seed)
    lowered = hf.lower(function, *specs)
    native = lowered.compile()
    for args in cases:
        expected = np.asarray(jax.jit(function)(*args))
        np.testing.assert_array_equal(native(*args), expected, "native", strict=True)
        if expected.size <= MOST_EVALUATED:
            found = lowered.compile("numpy")(*args)
            np.testing.assert_array_equal(found, expected, "numpy", strict=True)
