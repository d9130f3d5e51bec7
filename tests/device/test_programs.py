"""Runs the tests of `inside/`, which need the device as their JAX backend, in a child."""

from pathlib import Path

import pytest
from on_device import run_python

INSIDE = Path(__file__).parent / "inside"


def passes(folder, *arguments, **variables):
    done = run_python(
        folder, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments, **variables
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_programs_arrays_and_mishaps(tmp_path):
    passes(tmp_path, *sorted(INSIDE.glob("*.py")), "-m", "not slow")


@pytest.mark.slow
def test_the_longer_programs(tmp_path):
    passes(tmp_path, INSIDE / "programs.py", "-m", "slow")


@pytest.mark.slow
def test_programs_on_the_reference_engine(tmp_path):
    passes(tmp_path, INSIDE / "programs.py", HLO_FRONTEND_ENGINE="numpy")
