"""The built wheel has all that the commands need, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from commands import ADD, ROOT

pytestmark = pytest.mark.slow

PACKAGES = "typeconv", "conversion", "hlo_frontend"


def test_the_wheel_ships_every_file_and_runs(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__py*"))
    shutil.copy(ROOT / "hlo_frontend_device.py", source)
    files = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == files
        wheel.extractall(site)
    assert {f"{package}/py.typed" for package in PACKAGES} <= files

    def python(*arguments, **variables):
        environment = {**os.environ, "PYTHONPATH": str(site), **variables}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    (tmp_path / "add.mlir").write_text(ADD)
    assert python("-c", "import conversion; print(conversion.__file__)").startswith(str(site))
    assert "linalg.generic" in python("-m", "hlo_frontend", "lower", "add.mlir")
    batch = python("-m", "hlo_frontend", "batch", "add.mlir", "-o", "out", "--html", "r.html")
    assert batch == "1 file: 1 converted\n"
    assert python("-m", "hlo_frontend", "check", "add.mlir").startswith("ok: 1 of 1")
    python("-m", "hlo_frontend", "compile", "add.mlir", "-o", "add.o")
    assert "add_run" in (tmp_path / "add.h").read_text()
    kind = python("-c", "import jax; print(jax.devices()[0].device_kind)", JAX_PLATFORMS="hlo")
    assert kind == "hlo (native)\n"
