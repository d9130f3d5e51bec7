"""A batch's workers run its own code, plug-ins and options, or refuse."""

import hashlib
import json
import os
import py_compile
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import oracles
import pytest
from commands import ADD, ROOT

import hlo_frontend as hf

pytestmark = pytest.mark.slow

TANH = ADD.replace("add %x, %x", "tanh %x")
PLUGIN = """
from hlo_frontend import extend
{}
extend.scalar_lowering("stablehlo.tanh")(lambda x: x * FACTOR)
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.mlir").write_text(TANH)


def convert(**options):
    """The file's status, and what its output makes of 1."""
    [file] = hf.batch.convert("m.mlir", "out", jobs=1, **options).files
    [y] = hf.lower(file.output).compile("numpy")(np.ones(4, np.float32))
    return file.status, round(float(y[0]), 2)


def edit_unnoticed(path, text):
    """Python would go on with the bytecode that it has cached."""
    py_compile.compile(path)
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def follow_edits(**options):
    plugin, helper = Path("scaling.py").resolve(), Path("scaling_factor.py")
    plugin.write_text(PLUGIN.format("FACTOR = 2"))
    named = options | {"plugins": [str(plugin)]}
    assert convert(**named) == ("converted", 2)
    assert convert(**named) == ("skipped", 2)
    edit_unnoticed(plugin, PLUGIN.format("FACTOR = 3"))
    assert convert(**named) == ("converted", 3)
    helper.write_text("FACTOR = 4")
    plugin.write_text(PLUGIN.format("from scaling_factor import FACTOR"))
    assert convert(**named) == ("converted", 4)
    edit_unnoticed(helper, "FACTOR = 5")
    assert convert(**named) == ("converted", 5)
    assert convert(**options) == ("converted", 0.76)
    assert "math.tanh" in str(hf.lower("m.mlir"))


def test_each_batch_runs_its_plugins_as_they_are_now():
    follow_edits()


@contextmanager
def cluster_of_one(folder, code=ROOT):
    distributed = oracles.package("distributed")
    Path(folder).mkdir(exist_ok=True)
    settings = {"processes": False, "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", **settings) as cluster:
        address = cluster.scheduler_address
        options = ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
        start = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
        worker = subprocess.Popen(start, cwd=folder, env=os.environ | {"PYTHONPATH": str(code)})
        try:
            cluster.wait_for_workers(1, timeout=60)
            yield address
        finally:
            worker.kill()
            worker.wait()


@pytest.mark.oracle
def test_a_dask_worker_runs_the_plugins_of_each_batch_or_refuses():
    with cluster_of_one("remote") as address:
        follow_edits(scheduler=address)
        Path("remote/scaling.py").write_text(PLUGIN.format("FACTOR = 9"))
        with pytest.raises(hf.Error, match=r"plug-ins differ from the batch's, in scaling\.py"):
            convert(scheduler=address, plugins=["scaling.py"])
        assert convert(scheduler=address) == ("skipped", 0.76)


@pytest.mark.oracle
def test_a_dask_worker_with_other_code_is_refused():
    for package in ("typeconv", "conversion", "hlo_frontend"):
        shutil.copytree(ROOT / package, Path("remote", package))
    with cluster_of_one("remote", Path("remote").resolve()) as address:
        assert convert(scheduler=address) == ("converted", 0.76)
        with Path("remote/conversion/emit/scalar.py").open("a") as file:
            file.write("# edited\n")
        with pytest.raises(hf.Error, match=r"a worker has hlo-frontend .*, but the batch began"):
            convert(scheduler=address, target="upstream")


def test_a_plugin_that_ends_its_process_is_an_error():
    Path("leaving.py").write_text("import os; os._exit(3)")
    with pytest.raises(
        hf.Error, match="cannot load the plug-ins: the process exited with status 3"
    ):
        convert(plugins=["leaving.py"])


def test_the_journal_of_an_earlier_release_still_tells_outputs_from_inputs():
    Path("m.linalg.mlir").write_text(ADD)
    entry = ["m.linalg.mlir", "0" * 64, hashlib.sha256(ADD.encode()).hexdigest()]
    Path(".hlo-frontend-journal").write_text(f'{{"version": 1}}\n{json.dumps(entry)}\n')
    assert [file.status for file in hf.batch.convert(".", ".", jobs=1).files] == ["converted"]
    assert "math.tanh" in Path("m.linalg.mlir").read_text()
    assert json.loads(Path("report.json").read_text())["version"] == 1
