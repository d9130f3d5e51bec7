"""Lowers a program with a snapshot after each pass, and renders them as a page."""

from collections import Counter
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from attrs import frozen

from conversion.dialects.builtin import Module
from conversion.ir import Error
from conversion.rewrite.passes import Step, paused_collector
from hlo_frontend.explaining.lineage import Lineage, Marks, callees_in
from hlo_frontend.explaining.program import list_program
from hlo_frontend.output import atomic_file
from hlo_frontend.pages import printable, render
from hlo_frontend.pages.highlighting import TOKENS
from hlo_frontend.pages.snapshots import Snapshot, take_snapshot
from hlo_frontend.pipeline import lower
from hlo_frontend.source import ImportedModule, resolve


@frozen
class Explanation:
    """A self-contained page. If a pass failed, it ends before that pass, and `error` says why."""

    html: str
    error: Error | None = None

    def save(self, path: str | Path) -> None:
        with atomic_file(Path(path)) as file:
            file.write(self.html.encode())

    def __repr__(self) -> str:
        return f"<Explanation of {len(self.html):,} characters>"

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 80vh; border: 0"'
        return f'<iframe {frame} srcdoc="{escape(self.html)}"></iframe>'


def explain(source: Any, args: Sequence[Any], **options: Any) -> Explanation:
    resolved = resolve(source, args, options.pop("platform", None))
    module, examples = resolved.module_to_change(), () if callable(source) else args
    name, failure = module.location.source.name if module.location else "module", None
    with paused_collector():
        recorder = _Recorder(module)
        try:
            lower(
                ImportedModule(module, resolved.traced, shapes=resolved.shapes),
                *examples,
                after_each=recorder.add_pass,
                **options,
            )
        except Error as error:
            failure = error
    data = {
        "columns": recorder.columns,
        "texts": list(recorder.texts),
        "tokens": TOKENS,
        "failed": failure is not None,
    }
    return Explanation(render("explain.html", name=name, error=failure, data=data), failure)


class _Recorder:
    """Builds the page's columns: the program, the module, and one for each pass."""

    def __init__(self, module: Module) -> None:
        self.texts: dict[str, int] = {}  # most lines recur from pass to pass
        self._last = take_snapshot(module)
        listing = list_program(self._last)
        program = {
            "name": "JAX source",
            "lines": self._numbered(listing.lines),
            "owners": [row if number > 0 else -1 for row, number in enumerate(listing.numbers)],
            "numbers": listing.numbers,
        }
        self.columns: list[dict[str, Any]] = [
            program,
            self._column("HLO", self._last, Lineage(listing.origins, {}, [], [])),
        ]
        self._marks = Marks(self._last)

    def add_pass(self, step: Step, module: Module, seconds: float) -> None:
        before, after = self._last, take_snapshot(module)
        if before == after:
            column = {"name": step.name, "counts": self.columns[-1]["counts"]}
        else:
            column = self._column(step.name, after, self._marks.lineage(after))
            self._last, self._marks = after, Marks(after)
        self.columns.append(column | {"seconds": seconds})

    def _column(self, name: str, snapshot: Snapshot, lineage: Lineage) -> dict[str, Any]:
        return {
            "name": name,
            "lines": self._numbered(snapshot.lines),
            "owners": snapshot.owners,
            "counts": Counter(op.name for op in snapshot.ops[1:]).most_common(),
            "callees": callees_in(snapshot),
            **lineage._asdict(),
        }

    def _numbered(self, lines: Sequence[str]) -> list[int]:
        return [self.texts.setdefault(printable(line), len(self.texts)) for line in lines]
