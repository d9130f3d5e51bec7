"""Runs programs in processes of their own, since JAX chooses its backends once."""

import os
import subprocess
import sys
import tomllib

from commands import ROOT


def run_python(folder, *arguments, **variables):
    """As if the checkout were installed: `folder` gets the entry point that it declares."""
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    [(name, module)] = declared["jax_plugins"].items()
    install(folder, "jax_plugins", name, module)
    path = os.pathsep.join(map(str, (ROOT, folder)))
    environment = os.environ | {"PYTHONPATH": path, "JAX_PLATFORMS": "hlo"} | variables
    command = [sys.executable, "-X", "faulthandler", *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )


def install(folder, group, name, module):
    (metadata := folder / f"{module}-0.dist-info").mkdir(exist_ok=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\n{name} = {module}\n")
