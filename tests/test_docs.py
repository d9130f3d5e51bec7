"""Runs the examples of each page, in order, in an empty folder.

A comment just before a block says what else to do with it: `<!-- save: NAME -->` writes it to a
file, `<!-- needs: TOOL ... -->` names outside tools, `<!-- fails -->` expects exit status 1, and
`<!-- skip: REASON -->` leaves it alone. The Python blocks of a page run as one program.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from commands import ROOT
from oracles import tool

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
BLOCK = re.compile(r"(?:^<!-- (\w+):? ?([^\n]*?) ?-->\n+)?^```(\w*)\n(.*?)^```", re.M | re.S)


def run(folder, *command, status=0):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, f"{command[-1]}\n{done.stdout}{done.stderr}"


def examples(page):
    blocks = BLOCK.findall(PAGES[page].read_text())
    return [x for x in blocks if x[0] == "save" or (x[0] != "skip" and x[2] in ("python", "sh"))]


def as_case(page):
    return page if page == "README.md" else pytest.param(page, marks=pytest.mark.slow)


@pytest.mark.parametrize("page", [as_case(page) for page in PAGES if examples(page)])
def test_examples_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    program = ""
    for directive, argument, language, text in examples(page):
        for name in argument.split() if directive == "needs" else ():
            tool(name)
        if directive == "save":
            (tmp_path / argument).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / argument).write_text(text)
        elif language == "python":
            program += text
        else:
            run(tmp_path, "bash", "-euo", "pipefail", "-c", text, status=int(directive == "fails"))
    if program:
        run(tmp_path, sys.executable, "-c", program)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+)(?:#[\w-]+)?\)", PAGES[page].read_text())
    assert [target for target in targets if not (PAGES[page].parent / target).exists()] == []
