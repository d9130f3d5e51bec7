"""What `lower` gives: a module to print, write or compile."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from conversion.diagnostics.posix import require_posix
from conversion.dialects.builtin import Module
from conversion.dialects.linalg_ext import LibraryCall
from conversion.rewrite.passes import paused_collector
from conversion.syntax.printer import print_op, print_pieces
from conversion.weights.record import as_saved_in
from hlo_frontend.compiled import Compiled
from hlo_frontend.output import atomic_file
from hlo_frontend.source import entry_of

if TYPE_CHECKING:
    from conversion.runtime.routines import Routines
    from hlo_frontend.importers.calling import Convention


class Lowered:
    """A lowered module. `str()` gives its MLIR text."""

    def __init__(
        self,
        module: Module,
        entry: str | None,
        target: str,
        convention: Convention | None,
        callbacks: Routines,
    ) -> None:
        self.module = module
        self._entry, self._target = entry, target
        self._convention, self._callbacks = convention, callbacks

    def text(self, *, generic: bool = False, locations: bool = False) -> str:
        """The MLIR text.

        `generic` prints MLIR's generic form; `locations` adds the source lines.
        """
        with paused_collector():
            return print_op(self.module, generic=generic, locations=locations)

    __str__ = text

    def _repr_html_(self) -> str:
        from hlo_frontend.pages.highlighting import notebook_html

        return notebook_html(self.module)

    def write(
        self,
        file: IO[Any] | str | os.PathLike[str],
        *,
        generic: bool = False,
        locations: bool = False,
    ) -> None:
        """Writes the text to a path or an open file, streaming large constants piece by piece."""
        path = Path(file) if isinstance(file, str | os.PathLike) else None
        opened: Any = nullcontext(file) if path is None else atomic_file(path)
        with paused_collector(), as_saved_in(self.module, path), opened as output:
            pieces: Iterable[Any] = print_pieces(self.module, generic=generic, locations=locations)
            if not hasattr(output, "encoding"):
                pieces = (piece.encode(errors="surrogateescape") for piece in pieces)
            output.writelines(pieces)

    def compile(self, engine: str = "native", *, donate: bool = False) -> Compiled:
        """A function of arrays. Lowered from JAX it keeps the pytrees; else it gives a tuple.

        With `donate`, it may overwrite the arguments that the program marks as donated.
        """
        with _without_a_full_collection() if engine == "native" else nullcontext():
            from conversion.engines.outside import legalized_for
            from conversion.engines.program import build

            module = legalized_for(engine, self.module, self._target)
            function = entry_of(module, self._entry)
            executable = build(module, function, engine, donate=donate, routines=self._callbacks)
        calls = (op for op in module.skim() if isinstance(op, LibraryCall))
        has_effects = bool(self._callbacks) or any(x.has_side_effect for x in calls)
        return Compiled(executable, self._convention, has_effects=has_effects)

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
        require_posix("compiling a library")
        from conversion.codegen.library.saving import prefix_for, save
        from conversion.codegen.options import Options
        from conversion.engines.native import artifact_for
        from conversion.runtime.machine import machine_for

        prefix, machine = prefix_for(Path(path), name), machine_for(triple, cpu, threads)
        options = Options(entry_of(self.module, self._entry).symbol, donate, library=prefix)
        save(artifact_for(self.module, machine, options), Path(path), prefix)


@contextmanager
def _without_a_full_collection() -> Iterator[None]:
    """Collects only our own garbage. A scan of all JAX's objects takes longer than a cache hit."""
    with paused_collector():
        yield
        gc.collect(0)
