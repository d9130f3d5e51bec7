"""JAX fixes its number of devices when it starts, so these run in processes of their own."""

import os
import subprocess
import sys

import pytest
from commands import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("script", ["sharded/sharded_models.py", "random_sharded_programs.py"])
def test_sharded_programs_agree_with_jax(script):
    command = sys.executable, ROOT / "tests" / script
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_module_for_one_device_loads_none_of_this():
    script = """import sys, hlo_frontend as hf
hf.lower(hf.parse("func.func @main(%x: tensor<2xf32>) { return }"))
assert not [name for name in sys.modules if name.startswith("hlo_frontend.sharded.")]"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
