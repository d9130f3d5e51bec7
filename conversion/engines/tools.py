"""What engines share: their names and errors, running a tool, and the types of `@main`."""

import re
import signal
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from conversion.dialects.func import Func
from conversion.ir import Error, ExecutionError
from conversion.syntax.parser import parse_module
from typeconv import TensorType, Type

OWN_ENGINES = "native", "numpy"

Run = Callable[..., Sequence[Any]]
Compiler = Callable[[str], Run]


class EngineFailure(ExecutionError):
    """An outside compiler, or its code, crashed, hung or raised."""


class MissingTool(Error):
    """An engine's compiler is not installed."""


def run_tool(program: str | Path, *flags: str, given: bytes) -> bytes:
    """What the tool makes of its standard input."""
    done = subprocess.run([program, *flags], input=given, capture_output=True, check=False)
    if not done.returncode:
        return done.stdout
    name, log = Path(program).name, done.stderr.decode(errors="replace")
    if done.returncode < 0:
        cause = signal.strsignal(-done.returncode)
        raise EngineFailure(f"{name} crashed ({cause})", notes=log.splitlines()[:1])
    first = re.search(r"error: (.*)", log)
    raise Error(f"{name} refuses the program: {(first[1] if first else log.strip())[:400]}")


def result_types(text: str, engine: str) -> Sequence[Type]:
    """Those of `@main`, if the engine can call it. Only its first line is read."""
    if declared := re.search(r"^ *func\.func private @(\S+)\(.*[^{]$", text, re.MULTILINE):
        raise Error(f"the {engine} engine has no code for the declared function @{declared[1]}")
    header = re.search(r"^ *func\.func (?:public )?(@main\(.*) \{$", text, re.MULTILINE)
    assert header is not None
    main = parse_module("func.func private " + re.sub(r"%\w+: ", "", header[1])).body.first
    assert isinstance(main, Func)
    for type in (*main.type.inputs, *main.type.results):
        if not isinstance(type, TensorType) or 1 < type.width < 8:
            raise Error(f"the {engine} engine takes and gives tensors of whole bytes, not {type}")
    return main.type.results
