import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import oracles
import psutil
import pytest
from commands import ADD, COMMAND, FORMS, ROOT, as_process, in_process

import hlo_frontend as hf
from hlo_frontend.batch.dispatch import in_groups
from hlo_frontend.batch.journal import Journal
from hlo_frontend.batch.plan import Job

MISBEHAVING = str(ROOT / "tests" / "misbehaving_plugin.py")
# A process that a script starts in the background inherits "ignore" for Ctrl-C.
INTERRUPTIBLE = (
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    "import hlo_frontend.__main__"
)


def unknown(op):
    return ADD.replace("stablehlo.add %x, %x :", f'"acme.{op}"(%x) : (tensor<4xf32>) ->')


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "report.json")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def statuses(report):
    return {Path(file.input).name: file.status for file in report.files}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_bad_files_cost_only_themselves(tmp_path, capsys):
    source = write(tmp_path / "in", {"a.mlir": ADD, "sub/é/b.mlir": ADD, "notes.txt": "hello"})
    write(source, {f"u{i}.mlir": unknown(op) for i, op in enumerate(["x", "y", "y"])})
    shutil.copytree(FORMS / "bad", source / "bad", ignore=shutil.ignore_patterns("one_byte*"))
    shutil.copy(FORMS / "hlo_short.txt", source)
    done = in_process(capsys, "batch", source, "-o", tmp_path / "out")
    assert done.status == 1
    assert done.out.splitlines()[0] == "10 files: 3 converted, 7 failed"
    assert done.out.splitlines()[1].startswith("  a damaged file blocks 3 files")
    assert done.out.splitlines()[2].startswith("  acme.y blocks 2 files")
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert report["version"] == 1
    assert {tuple(file) for file in report["files"]} == {("input", "output", "status", "error")}
    outputs = [Path(file["output"]) for file in report["files"] if not file["error"]]
    names = [str(path.relative_to(tmp_path / "out")) for path in outputs]
    assert names == ["a.mlir", "hlo_short.txt.mlir", "sub/é/b.mlir"]
    assert outputs[0].read_text() == str(hf.lower(source / "a.mlir"))


def test_no_output_is_shared_and_no_input_overwritten(tmp_path):
    inputs = {"m.mlir": ADD, "m.txt": ADD, "m.txt.mlir": ADD, "M.mlir": ADD, "m.linalg.mlir": ADD}
    write(tmp_path, inputs)
    first = hf.batch.convert(tmp_path, tmp_path, jobs=1)
    outputs = {Path(file.output).name.lower() for file in first.files}
    assert len(outputs) == 5
    assert all((tmp_path / name).read_text() == ADD for name in inputs)
    assert hf.batch.convert(tmp_path, tmp_path).counts["skipped"] == len(first.files) == 5


def test_files_of_one_name_keep_their_folders(tmp_path):
    write(tmp_path, {"a/m.mlir": ADD, "b/m.mlir": ADD, "b/other.ir": ADD})
    paths = [tmp_path / "a" / "m.mlir", tmp_path / "b", tmp_path / "b"]
    report = hf.batch.convert(paths, tmp_path / "out", include=["m.*", "*.ir"], jobs=1)
    outputs = [str(Path(file.output).relative_to(tmp_path / "out")) for file in report.files]
    assert outputs == ["a/m.mlir", "b/m.mlir", "b/other.ir.mlir"]


def test_only_what_changed_is_converted_again(tmp_path):
    source, out = write(tmp_path / "in", {f"{x}.mlir": ADD for x in "abcd"}), tmp_path / "out"
    hf.batch.convert(source, out, jobs=1)
    (source / "a.mlir").write_text(ADD.replace("add", "multiply"))
    (out / "b.mlir").write_text("edited")
    (out / "c.mlir").unlink()
    (source / "d.mlir").touch()
    again = hf.batch.convert(source, out, jobs=1)
    assert [file.status for file in again.files] == ["converted"] * 3 + ["skipped"]
    assert hf.batch.convert(source, out, jobs=1, entry="main").counts["converted"] == 4


def test_a_crash_a_hang_and_a_memory_hog_each_cost_one_file(tmp_path):
    faults = {f"{fault}.mlir": unknown(fault) for fault in ("crash", "hang", "hog", "bug")}
    source = write(tmp_path / "in", {"a.mlir": ADD, "z.mlir": ADD, **faults})
    report = hf.batch.convert(
        source, tmp_path / "out", plugins=[MISBEHAVING], jobs=1, timeout=3, memory_limit=150 << 20
    )
    a, bug, crash, hang, hog, z = report.files
    assert (a.status, z.status) == ("converted", "converted")
    assert "failed with ZeroDivisionError" in bug.error
    assert "crashed" in crash.error
    assert "time limit of 3 s" in hang.error
    assert "memory limit of 150 MiB" in hog.error
    assert set(contents(tmp_path / "out")) == {"a.mlir", "z.mlir", ".hlo-frontend-journal"}


def test_a_file_that_ends_its_worker_costs_no_other_of_its_group(tmp_path):
    files = {f"{i:03}.mlir": ADD.replace("<4x", f"<{i + 1}x") for i in range(200)}
    faults = {"000.mlir": "crash", "003.mlir": "bug", "005.mlir": "hang", "006.mlir": "crash"}
    source = write(tmp_path / "in", files | {name: unknown(op) for name, op in faults.items()})
    first, *_ = in_groups([Job(source / name, name) for name in files], 1)
    assert {job.output for job in first} > faults.keys()
    report = hf.batch.convert(source, tmp_path / "out", plugins=[MISBEHAVING], jobs=1, timeout=3)
    errors = {Path(file.input).name: file.error for file in report.files if file.error}
    assert errors.keys() == faults.keys()
    words = {"crash": "crashed", "bug": "ZeroDivisionError", "hang": "time limit"}
    assert all(name in errors[name] and words[op] in errors[name] for name, op in faults.items())
    outputs = contents(tmp_path / "out")
    assert outputs.keys() == files.keys() - faults.keys() | {".hlo-frontend-journal"}
    assert all(f"<{int(x[:3]) + 1}xf32>".encode() in outputs[x] for x in files if x not in faults)


def test_large_files_and_the_last_ones_go_to_a_worker_alone(tmp_path):
    files = {f"{i}.mlir": ADD + " " * (1 << 18) * (i == 5) for i in range(1000)}
    jobs = [Job(write(tmp_path, {name: text}) / name, name) for name, text in files.items()]
    groups = list(in_groups(jobs, 2))
    assert [job for group in groups for job in group] == jobs
    assert groups[:2] == [jobs[:5], [jobs[5]]]
    assert len(groups[2]) > 32 and {len(group) for group in groups[-16:]} == {1}


def test_check_tells_a_mismatch_from_a_success(tmp_path):
    source = write(tmp_path / "in", {"a.mlir": ADD, "b.mlir": ADD.replace("add", "atan2")})
    for expected in ("converted", "skipped"):
        report = hf.batch.convert(
            source, tmp_path / "out", check=True, plugins=[MISBEHAVING], jobs=1
        )
        assert statuses(report) == {"a.mlir": expected, "b.mlir": "mismatch"}
        assert not report.ok


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_goes_on_and_gives_the_same_bytes(ending, tmp_path):
    files = {f"{i:02}.mlir": ADD.replace("<4x", f"<{i + 1}x") for i in range(20)}
    source = write(tmp_path / "in", files | {"10.mlir": unknown("wait")})
    out, gate = tmp_path / "out", tmp_path / "gate"
    arguments = ["batch", source, "--plugin", MISBEHAVING, "--jobs", "1", "-o"]
    environment = {**os.environ, "GATE": str(gate)}
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTIBLE, *arguments, out],
        env=environment,
        stderr=subprocess.PIPE,
    ) as process:
        wait_until(lambda: list(tmp_path.glob("gate.*")) and list(out.glob("*.mlir")))
        workers = psutil.Process(process.pid).children()
        process.send_signal(ending)
        assert process.stderr.read() == b""
    wait_until(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers))
    gate.touch()
    summaries = [
        as_process(*arguments, folder, env=environment).out
        for folder in (out, out, tmp_path / "undisturbed")
    ]
    assert re.fullmatch(r"20 files: \d+ converted, \d+ skipped\n", summaries[0])
    assert summaries[1] == "20 files: 20 skipped\n"
    assert contents(out) == contents(tmp_path / "undisturbed")


def test_a_users_text_stays_text_in_every_report(tmp_path, capsys):
    name = os.fsdecode(b'<img src=x onerror="a">&\x1b[31m\xff.mlir')
    source = write(tmp_path / "in", {name: "<script>]]>\x07", "fine.mlir": ADD})
    reports = "--junit", tmp_path / "r.xml", "--html", tmp_path / "r.html"
    done = in_process(capsys, "batch", source, "-o", tmp_path / "out", *reports)
    page = (tmp_path / "r.html").read_text()
    assert "&lt;img" in page and "&lt;script&gt;" in page
    assert "<img" not in page and "<script" not in page
    assert "\x1b" not in done.out + done.err
    suite = ElementTree.parse(tmp_path / "r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert "<script>]]>" in suite.find("testcase/failure").text
    [bad, _] = json.loads((tmp_path / "out" / "report.json").read_text())["files"]
    assert bad["input"] == str(source / name)


def test_a_terminal_gets_a_progress_bar(tmp_path):
    source, (screen, terminal) = write(tmp_path / "in", {"a.mlir": ADD}), pty.openpty()
    command = [*COMMAND, "batch", source, "-o", tmp_path / "out"]
    subprocess.run(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}, check=True)
    assert b"converting" in os.read(screen, 1 << 16)


def test_what_cannot_be_a_batch_is_refused(tmp_path):
    source = write(tmp_path / "in", {"a.mlir": ADD})
    with pytest.raises(hf.Error, match="no such file"):
        hf.batch.convert(tmp_path / "absent", tmp_path / "out")
    with pytest.raises(hf.Error, match="no modules to convert"):
        hf.batch.convert(source, tmp_path / "out", include=["*.pb"])
    with pytest.raises(hf.Error, match="cannot write to the folder"):
        hf.batch.convert(source, source / "a.mlir")
    with Journal(tmp_path / "out"), pytest.raises(hf.Error, match="another batch"):
        hf.batch.convert(source, tmp_path / "out")


def test_a_broken_link_and_a_pipe_fail_alone(tmp_path):
    source = write(tmp_path / "in", {"a.mlir": ADD})
    (source / "b.mlir").symlink_to(tmp_path / "absent")
    os.mkfifo(source / "c.mlir")
    report = hf.batch.convert(source, tmp_path / "out", jobs=1)
    assert statuses(report) == {"a.mlir": "converted", "b.mlir": "failed", "c.mlir": "failed"}


@pytest.mark.oracle
def test_a_dask_cluster_outlives_one_of_its_workers(tmp_path, monkeypatch):
    distributed = oracles.package("distributed")
    files = {f"{i:02}.mlir": ADD.replace("<4x", f"<{i + 1}x") for i in range(8)}
    files |= {f"wait{i}.mlir": unknown("wait") for i in range(4)}
    write(tmp_path / "in", files | {"crash.mlir": unknown("crash")})
    gate, elsewhere = tmp_path / "gate", tmp_path / "elsewhere"
    elsewhere.mkdir()
    monkeypatch.setenv("GATE", str(gate))
    monkeypatch.chdir(tmp_path)  # the inputs' relative paths mean nothing to the workers
    settings = {"processes": False, "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", **settings) as cluster:
        address = cluster.scheduler_address
        options = ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
        start = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
        workers = [subprocess.Popen(start, cwd=elsewhere) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=60)
            arguments = ["batch", "in", "-o", "out", "--plugin", MISBEHAVING]
            with subprocess.Popen([*COMMAND, *arguments, "--scheduler", address]) as batch:
                wait_until(lambda: len(list(tmp_path.glob("gate.*"))) == 2)  # both are in mid-file
                workers[0].kill()
                gate.touch()
            assert batch.returncode == 1
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    report = json.loads(Path("out", "report.json").read_text())
    assert [file["input"] for file in report["files"] if file["error"]] == ["in/crash.mlir"]
    hf.batch.convert("in", "local", plugins=[MISBEHAVING], jobs=1)
    assert contents(Path("out")) == contents(Path("local"))


def test_an_output_that_was_edited_among_the_inputs_is_an_input(tmp_path):
    hf.batch.convert(write(tmp_path, {"a.mlir": ADD}), tmp_path)
    write(tmp_path, {"a.linalg.mlir": ADD})
    assert statuses(hf.batch.convert(tmp_path, tmp_path)).keys() == {"a.mlir", "a.linalg.mlir"}
    assert (tmp_path / "a.linalg.mlir").read_text() == ADD


def test_a_report_does_not_replace_an_input(tmp_path, capsys):
    source = write(tmp_path / "in", {"a.mlir": ADD})
    done = in_process(capsys, "batch", source, "-o", tmp_path / "out", "--html", source / "a.mlir")
    assert (done.status, (source / "a.mlir").read_text()) == (1, ADD)


def test_a_text_file_with_a_byte_order_mark_is_found_and_one_glob_needs_no_list(tmp_path):
    source = write(tmp_path / "in", {"a.txt": f"\ufeff{ADD}", "b.mlir": ADD})
    assert len(hf.batch.convert(source, tmp_path / "all").files) == 2
    assert len(hf.batch.convert(source, tmp_path / "one", include="*.txt").files) == 1


def test_a_change_in_what_a_plugin_imports_converts_again(tmp_path):
    files = {"in/a.mlir": ADD, "p/plug.py": "import helper", "p/helper.py": "", "p/types.py": ""}
    write(tmp_path, files)
    command = "batch", "in", "-o", "out", "--plugin", "p/plug.py"
    assert "1 converted" in as_process(*command, cwd=tmp_path).out
    assert "1 skipped" in as_process(*command, cwd=tmp_path).out
    write(tmp_path, {"p/helper.py": "FACTOR = 2"})
    assert "1 converted" in as_process(*command, cwd=tmp_path).out


@pytest.mark.oracle
def test_the_page_leads_from_a_file_to_the_errors_of_each_cause(tmp_path, show):
    ops = [
        f'%v{i} = "acme.{"xy"[i // 25]}"(%x) : (tensor<4xf32>) -> tensor<4xf32>' for i in range(26)
    ]
    many = ADD.replace("  return", "\n".join([*ops, "return"]))
    source = write(tmp_path / "in", {"a.mlir": ADD, "many.mlir": many, "empty.mlir": ""})
    for name in ("truncated.mlir", "truncated.mlirbc", "one_byte_changed.mlirbc"):
        (source / name).write_bytes((FORMS / "bad" / name).read_bytes())
    hf.batch.convert(source / "a.mlir", tmp_path / "out", jobs=1)
    report = hf.batch.convert(source, tmp_path / "out", jobs=1)
    assert len(report.by_cause["a damaged file"]) == 4

    page = show(report.as_html())
    assert "1 skipped (already converted)" in page.inner_text("main")
    assert "export it again" in page.inner_text("details[open] .advice")
    page.get_by_role("link", name="acme.y").click()
    errors = page.inner_text("pre:target:visible")
    assert "acme.y" in errors and "acme.x" not in errors
    page.set_viewport_size({"width": 400, "height": 800})
    boxes = "[document.documentElement, ...document.querySelectorAll('pre')]"
    assert page.evaluate(f"{boxes}.every(box => box.scrollWidth <= box.clientWidth)")
