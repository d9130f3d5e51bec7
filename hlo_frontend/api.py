"""The functions that the package exports."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from io import BytesIO
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir import Error, verify
from conversion.ir.redundancy import eliminate_dead_code
from conversion.ir.unregistered import refuse_unread_ops
from conversion.rewrite.passes import PassManager, Step, paused_collector
from conversion.rewrite.signatures import original_signature
from conversion.syntax.printer import print_op, print_pieces
from hlo_frontend.compiled import Compiled
from hlo_frontend.importers.files import read_file, read_for_editing, read_stream
from hlo_frontend.importers.forms import HEAD_BYTES, Form, form_of
from hlo_frontend.importers.text import parse_text
from hlo_frontend.normalize.xla_version import DEFAULT_XLA_VERSION
from hlo_frontend.output import atomic_file
from hlo_frontend.pipeline import steps_for
from hlo_frontend.plugins import load_installed_plugins
from hlo_frontend.source import entry_of, publish, resolve

if TYPE_CHECKING:
    from conversion.schedule import Script
    from hlo_frontend.checking.report import Report
    from hlo_frontend.explaining.explanation import Explanation
    from hlo_frontend.importers.traced import Traced


def parse(text: str | bytes, *, name: str = "<input>") -> Module:
    """Reads and verifies MLIR or HLO text, or a saved module's bytes. Errors call it `name`."""
    if isinstance(text, str):
        if form_of(text[:HEAD_BYTES].encode(errors="replace")) is not Form.HLO_TEXT:
            return parse_text(text, name)
        text = text.encode()
    return read_stream(BytesIO(text), name)


def load(path: str | os.PathLike[str], *, platform: str | None = None) -> Module:
    """Reads and verifies a saved module, whose form is told by its content.

    An export for several platforms is specialised to `platform`, by default to the CPU.
    """
    return read_file(Path(path), platform)


def export(function: Callable[..., Any], *args: Any) -> Module:
    """The StableHLO of a JAX function, for arrays, pytrees or `ShapeDtypeStruct`s like `args`."""
    return resolve(function, args).module


class Lowered:
    """A lowered module. `str()` gives its MLIR text."""

    def __init__(self, module: Module, entry: str | None, traced: Traced | None) -> None:
        self.module = module
        self._entry, self._traced = entry, traced

    def text(self, *, generic: bool = False, locations: bool = False) -> str:
        """`generic` spells every op in MLIR's generic form; `locations` adds the source lines."""
        with paused_collector():
            return print_op(self.module, generic=generic, locations=locations)

    __str__ = text

    def _repr_html_(self) -> str:
        from hlo_frontend.explaining.highlighting import notebook_html

        return notebook_html(self.module)

    def write(
        self,
        file: IO[Any] | str | os.PathLike[str],
        *,
        generic: bool = False,
        locations: bool = False,
    ) -> None:
        """Writes to a path or an open file, without holding the digits of large constants whole."""
        opened = (
            atomic_file(Path(file)) if isinstance(file, str | os.PathLike) else nullcontext(file)
        )
        with paused_collector(), opened as output:
            pieces: Iterable[Any] = print_pieces(self.module, generic=generic, locations=locations)
            if not hasattr(output, "encoding"):
                pieces = (piece.encode(errors="surrogateescape") for piece in pieces)
            output.writelines(pieces)

    def compile(self, engine: str = "native", *, donate: bool = False) -> Compiled:
        """A function of arrays. Lowered from JAX it keeps the pytrees; else it gives a tuple.

        With `donate`, it may overwrite the arguments that the program marks as donated.
        """
        from conversion.dialects.linalg_ext import LibraryCall
        from conversion.engines.program import build

        executable = build(self.module, entry_of(self.module, self._entry), engine, donate=donate)
        calls = (op for op in self.module.skim() if isinstance(op, LibraryCall))
        return Compiled(executable, self._traced, has_effects=any(x.has_side_effect for x in calls))

    def compile_to(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        triple: str | None = None,
        cpu: str | None = None,
        threads: int | None = None,
        donate: bool = False,
    ) -> None:
        """Writes a shared library (`.so`) or an object file (`.o`), and its C header beside it.

        `name` begins its functions' names. By default it is for this processor and its threads.
        """
        from conversion.codegen.library.saving import prefix_for, save
        from conversion.codegen.options import Options
        from conversion.engines.native import artifact_for
        from conversion.runtime.machine import machine_for

        prefix, machine = prefix_for(Path(path), name), machine_for(triple, cpu, threads)
        options = Options(entry_of(self.module, self._entry).symbol, donate, library=prefix)
        save(artifact_for(self.module, machine, options), Path(path), prefix)


def lower(
    source: Any,
    *args: Any,
    target: str = "linalg-ext",
    entry: str | None = None,
    platform: str | None = None,
    allow_unregistered: bool = False,
    xla_version: str = DEFAULT_XLA_VERSION,
    donate: bool = False,
    transform: Script | Module | str | os.PathLike[str] | None = None,
    after_each: Callable[[Step, Module, float], None] | None = None,
) -> Lowered:
    """Lowers a module, a path, a JAX function with its `args`, an export or a `jax.stages.Lowered`.

    With `entry`, only that function is lowered; else every public one is. `transform` is a
    transform script, or the path of one, to apply to the result. `after_each` gets each pass,
    the module after it, and the seconds that it took. `xla_version` is the release of jaxlib
    whose values to give where XLA has changed them. With `donate`, the `upstream` target marks
    donated arguments as writable.

    Any source but a function has its types already. `args` that do not fit them get a warning.
    """
    passes = PassManager(
        steps_for(
            target, allow_unregistered=allow_unregistered, xla_version=xla_version, donate=donate
        )
    )
    with paused_collector():
        resolved = resolve(source, args, platform)
        module = resolved.module_to_change()
        is_library = sum(isinstance(op, Func) and op.is_public for op in module.body) > 1
        if entry is not None or "main" in module.symbols() or not is_library:
            publish(module, entry)
        passes.run(module, after_each)
        if allow_unregistered:
            refuse_unread_ops(module)
        if transform is not None:
            _apply_script(module, transform)
    if args and not callable(source):
        _compare_arguments(args, module, entry, resolved.traced)
    return Lowered(module, entry, resolved.traced)


def _compare_arguments(
    args: Sequence[Any], lowered: Module, entry: str | None, traced: Traced | None
) -> None:
    from hlo_frontend.arguments import fitting_arguments, warn_of_misfit  # it imports NumPy

    try:
        function = entry_of(lowered, entry)
    except Error:
        warn_of_misfit("it has several public functions, and none is named as the entry")
    else:
        fitting_arguments(args, original_signature(function).inputs, traced)


def _apply_script(module: Module, script: Script | Module | str | os.PathLike[str]) -> None:
    from conversion.schedule import Script, apply_script

    if isinstance(script, str | os.PathLike):
        script = read_file(Path(script))
    elif isinstance(script, Script):
        verify(script := script.module)
    apply_script(module, script)
    eliminate_dead_code(module.body)
    verify(module)


def check(source: Any, *args: Any, **options: Any) -> Report:
    """Runs the lowered program and JAX on the same inputs, and compares the results."""
    from hlo_frontend.checking.check import check

    return check(source, *args, **options)


def opt(source: str | Module | os.PathLike[str], *passes: str | Step, **options: Any) -> str:
    """The text that some passes make of a text, a module or a `Path`. See `conversion.opt.opt`."""
    from conversion.opt import opt

    load_installed_plugins()
    if isinstance(source, os.PathLike):
        source, name = read_for_editing(os.fspath(source))
        options.setdefault("name", name)
    return opt(source, *passes, **options)


def explain(source: Any, *args: Any, **options: Any) -> Explanation:
    """A page that shows the program after each pass. It takes what `lower` takes."""
    from hlo_frontend.explaining.explanation import explain

    return explain(source, args, **options)
