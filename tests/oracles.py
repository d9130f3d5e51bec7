"""Outside tools that tests use. Under HLO_FRONTEND_REQUIRE_ORACLES=1 none may be missing."""

import importlib
import os
import shutil
import subprocess
import sys

import pytest


def missing(reason):
    if os.environ.get("HLO_FRONTEND_REQUIRE_ORACLES") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


def tool(name):
    """The path of a program. Debian puts the version after the names of MLIR's."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    found = shutil.which(f"{name}-22") or shutil.which(name, path=path)
    return found or missing(f"{name} is not installed")


def package(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"the package {name} is not installed")


def mlir_opt(text, *flags):
    done = subprocess.run(
        [tool("mlir-opt"), *flags], input=str(text), capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{done.stderr}\n{text}"
    return done.stdout
