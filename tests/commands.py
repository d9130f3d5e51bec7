"""Runs the command line, as a process or within this one."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from hlo_frontend.cli.main import main

ROOT = Path(__file__).parents[1]
FORMS = ROOT / "tests" / "forms"
COMMAND = sys.executable, "-m", "hlo_frontend"

ADD = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.add %x, %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""


class Done(NamedTuple):
    status: int
    out: str
    err: str


def in_process(capsys, *arguments):
    try:
        status = main([str(argument) for argument in arguments])
    except SystemExit as exit:
        status = exit.code
    return Done(status, *capsys.readouterr())


def as_process(*arguments, stdin=b"", **options):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=120, **options)
    return Done(done.returncode, done.stdout.decode(), done.stderr.decode())
