"""Writes locations as MLIR does, with an alias for each call site and each fusion."""

from collections.abc import Generator

from conversion.diagnostics.location import Location, Resolver
from conversion.diagnostics.origin import Call, Origin, evaluate
from conversion.diagnostics.position import Position
from conversion.diagnostics.strings import quote


class LocationPrinter:
    """Prints locations through aliases, so that the text does not grow with the depth of calls."""

    def __init__(self) -> None:
        self._resolver = Resolver()
        self._spelled: dict[Origin, str] = {}
        self._aliases: dict[str, str] = {}

    def spell(self, location: Location) -> str:
        return f"loc({evaluate(self._resolver.shown(location), self._step, self._spelled)})"

    def definitions(self) -> str:
        return "".join(f"{alias} = loc({text})\n" for text, alias in self._aliases.items())

    def _step(self, origin: Origin) -> Generator[Origin, str, str]:
        if isinstance(origin, Position):
            return f"{quote(origin.file)}:{origin.line}:{origin.column}"
        if isinstance(origin, Call):
            callee, caller = (yield origin.callee), (yield origin.caller)
            return self._alias(f"callsite({callee} at {caller})")
        parts: dict[str, None] = {}
        for part in origin.parts:
            parts[(yield part)] = None
        return self._alias(f"fused[{', '.join(parts)}]") if len(parts) > 1 else next(iter(parts))

    def _alias(self, text: str) -> str:
        return self._aliases.setdefault(text, f"#loc{len(self._aliases) or ''}")
