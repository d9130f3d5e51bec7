"""Runs a transform script on a payload, and keeps track of what each handle stands for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from conversion.diagnostics.errors import Note
from conversion.dialects import transform
from conversion.dialects.builtin import Module
from conversion.dialects.linalg_named import generalize_edited
from conversion.ir import Error, Operation, Region, Value
from conversion.rewrite.passes import register_pass
from conversion.syntax.parser import parse_module

Payload = list[Any]
"""The ops of a handle, or the attributes of a param."""

Action = Callable[[Any, "State"], Sequence[Payload]]
Function = TypeVar("Function", bound=Action)

_ACTIONS: dict[type[Operation], Action] = {}


class SilenceableFailure(Error):
    """A transform did not apply, but the payload is valid. `failures(suppress)` ignores it."""


class DefiniteFailure(Error):
    """An error in the script, which always ends it."""


def action(*kinds: type[Operation]) -> Callable[[Function], Function]:
    """Registers the action of some ops.

    It gets the op and the state, and gives the payload of each result.
    """

    def register(function: Function) -> Function:
        _ACTIONS.update(dict.fromkeys(kinds, function))
        return function

    return register


class State:
    def __init__(self, root: Operation) -> None:
        self.root = root
        self._payloads: dict[Value, Payload] = {}
        self._consumers: dict[Value, Operation] = {}  # for each invalid handle, what consumed it
        self._running: list[Region] = []

    def __getitem__(self, value: Value) -> Payload:
        return self._payloads[value]

    def run(self, body: Region, arguments: Sequence[Payload], failures: str) -> list[Payload]:
        """Runs the body of a sequence, and gives the payloads that it yields."""
        owner = body.parent
        assert owner is not None
        if body in self._running:
            raise DefiniteFailure("recursion not allowed in named sequences", owner.location)
        self._running.append(body)
        try:
            self._bind(owner, body.args, arguments)
            for op in body.body():
                with suppress(*[SilenceableFailure] * (failures == "suppress")):
                    self._apply(op)
        finally:
            self._running.pop()
        self._check_operands(body.terminator)
        return [self[value] for value in body.yielded]

    def _apply(self, op: Operation) -> None:
        if type(op) not in _ACTIONS or not isinstance(op, transform.TransformOp):
            raise DefiniteFailure(f"'{op.name}' is not a known transform op", op.location)
        self._check_operands(op)
        self._bind(op, op.results, [[] for _ in op.results])  # the results stay empty if it fails
        doomed = [handle for value in op.consumed for handle in self._aliases(op, value)]
        try:
            results = _ACTIONS[type(op)](op, self)
        finally:
            self._consumers.update(dict.fromkeys(doomed, op))
        self._bind(op, op.results, results)

    def _aliases(self, consumer: Operation, consumed: Value) -> list[Value]:
        """The handles that consuming one invalidates: those to its ops, or to ops inside them."""
        targets = self[consumed] if transform.is_handle(consumed.type) else []
        if len(set(targets)) < len(targets):
            message = "a handle that is consumed points to a payload op more than once"
            raise DefiniteFailure(message, consumer.location)
        inside = {inner for target in targets for inner in target.walk()}
        return [
            handle
            for handle, payload in self._payloads.items()
            if handle is consumed or (transform.is_handle(handle.type) and inside & set(payload))
        ]

    def _check_operands(self, op: Operation) -> None:
        for value in op.operands:
            if value in self._consumers:
                note = Note.at(self._consumers[value].location, "invalidated by this transform op")
                message = "op uses a handle invalidated by a previously executed transform op"
                raise DefiniteFailure(message, op.location, [note])

    def _bind(self, op: Operation, values: Sequence[Value], payloads: Sequence[Payload]) -> None:
        for value, payload in zip(values, payloads, strict=True):
            name = transform.required_name(value.type)
            if wrong := [target for target in payload if name and target.name != name]:
                message = f"incompatible payload operation name: expected {name}"
                raise DefiniteFailure(message, op.location, [at(wrong[0], "payload operation")])
            self._payloads[value] = payload
            self._consumers.pop(value, None)


def at(op: Operation, text: str) -> Note:
    return Note.at(op.location, text)


def apply_script(payload: Operation, script: Module, entry: str = transform.ENTRY_POINT) -> None:
    """Runs the named sequence `entry`, which may stand anywhere in `script`, on the payload."""
    found = (op for op in script.walk() if isinstance(op, transform.NamedSequence))
    sequence = next((op for op in found if op.symbol == entry and not op.is_declaration), None)
    if sequence is None:
        message = f"could not find a nested named sequence with name: {entry}"
        raise DefiniteFailure(message, script.location)
    if [transform.is_handle(type) for type in sequence.type.inputs] != [True]:
        raise DefiniteFailure(f"@{entry} must take one handle", sequence.location)
    generalize_edited(payload)
    State(payload).run(sequence.body, [[payload]], "propagate")


@register_pass("transform-interpreter")
def interpret(
    module: Module, *, entry_point: str = transform.ENTRY_POINT, script: str = ""
) -> None:
    """Runs a named sequence on the module: one of its own, or one from the file `script`."""
    try:
        source = parse_module(Path(script).read_text("utf-8-sig"), script) if script else module
    except (OSError, UnicodeDecodeError) as error:
        raise Error(f"cannot read the script {script}: {error}") from None
    apply_script(module, source, entry_point)
