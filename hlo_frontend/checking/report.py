"""The outcome of a check."""

from collections.abc import Iterator
from itertools import islice

from attrs import evolve, frozen

from conversion.diagnostics.location import Location, Resolver
from conversion.diagnostics.origin import Call, Origin, innermost

_SHOWN = 8


@frozen
class Culprit:
    """Where a wrong result begins."""

    stage: str  # a pass, or the engine
    op: str | None = None  # the name of the first HLO op that departs
    location: Location | None = None

    def __str__(self) -> str:
        lines = [f"note: the first stage that departs is {self.stage}"]
        if self.op is not None:
            place = f", at {self.location.position}" if self.location else ""
            lines.append(f"note: the first op that departs is '{self.op}'{place}")
        origin = self.location and Resolver().in_program(self.location)
        lines += islice(_origin_notes(origin), _SHOWN)
        return "\n".join(lines)


def _origin_notes(origin: Origin | None) -> Iterator[str]:
    """The lines that made an op, and then the calls that led to them."""
    for position in innermost(origin):
        yield f"note: it comes from {position}"
    while isinstance(origin, Call):
        origin = origin.caller
        yield f"note: called from {innermost(origin)[0]}"


@frozen
class Report:
    result_count: int
    differences: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # how a difference was found to be innocent
    culprit: Culprit | None = None

    @property
    def ok(self) -> bool:
        return not self.differences

    def noting(self, note: str | None) -> "Report":
        """The note comes first, since only the first few are shown."""
        return self if note is None else evolve(self, notes=(note, *self.notes))

    def __str__(self) -> str:
        lines = [f"mismatch: {difference}" for difference in self.differences[:_SHOWN]]
        if hidden := len(self.differences[_SHOWN:]):
            lines.append(f"mismatch: and so do {hidden} more results")
        lines = lines or [f"ok: {self.result_count} of {self.result_count} results agree with JAX"]
        lines += (f"note: {note}" for note in self.notes[:_SHOWN])
        if hidden := len(self.notes[_SHOWN:]):
            lines.append(f"note: there are {hidden} more notes")
        return "\n".join([*lines, *([str(self.culprit)] if self.culprit else [])])
