"""Parses a text, runs passes on it, and prints the result."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from conversion.diagnostics.location import SourceText
from conversion.dialects.builtin import Module
from conversion.ir import Diagnostic, Error
from conversion.ir.unregistered import refuse_unread_ops
from conversion.opt.expectations import discrepancies
from conversion.opt.pipelines import parse_pipeline
from conversion.rewrite.passes import PassManager, Step
from conversion.rewrite.tracing import Listener, tracing
from conversion.syntax.parser import parse_module
from conversion.syntax.printer import print_op

_SEPARATOR = "// -----"


def opt(
    source: str | Module,
    *passes: str | Step,
    name: str = "<input>",
    split_input_file: bool = False,
    verify_diagnostics: bool = False,
    generic: bool = False,
    locations: bool = False,
    after_each: Callable[[Step, Module, float], None] | None = None,
    trace: Listener | None = None,
) -> str:
    """The text of a module after some passes, each a name, a pipeline's text or a `Step`.

    The module is verified after each pass, and then `after_each` gets it with the pass's seconds.
    `trace` hears of each rule that is tried. An error lists the faults of all parts of the text.
    """
    manager = PassManager(_steps(passes), verify_each=True)

    def run(module: Module) -> str:
        with tracing(trace):
            manager.run(module, after_each)
        refuse_unread_ops(module)
        return print_op(module, generic=generic, locations=locations)

    if isinstance(source, Module):
        return run(source.clone())
    source = source.removeprefix("\ufeff")
    if not (split_input_file or verify_diagnostics):
        return run(parse_module(source, name))
    outputs: list[str] = []
    faults: list[Diagnostic] = []
    for text in _parts(source) if split_input_file else [source]:
        output, diagnostics = _attempt(partial(parse_module, text, name), run)
        outputs.append(output)
        faults += (
            discrepancies(SourceText(name, text), diagnostics)
            if verify_diagnostics
            else diagnostics
        )
    printed = f"{_SEPARATOR}\n".join(outputs)
    if faults:
        raise OptError.of_all(faults).with_output(printed)
    return printed


class OptError(Error):
    """The failure of some parts of a text. `output` has the text of the parts that succeeded."""

    output = ""

    def with_output(self, output: str) -> "OptError":
        self.output = output
        return self


def _steps(passes: Iterable[str | Step]) -> Iterator[Step]:
    for entry in passes:
        yield from parse_pipeline(entry) if isinstance(entry, str) else [entry]


def _parts(text: str) -> Iterator[str]:
    """Splits a text at its separators.

    Each part starts with as many empty lines as came before it, so that line numbers stay right.
    """
    lines = 0
    for part in re.split(rf"(?m)^[ \t]*{_SEPARATOR}[ \t\r]*$", text):
        yield "\n" * lines + part
        lines += part.count("\n")


def _attempt(
    parse: Callable[[], Module], run: Callable[[Module], str]
) -> tuple[str, list[Diagnostic]]:
    try:
        return run(parse()), []
    except Error as error:
        return "", error.diagnostics
