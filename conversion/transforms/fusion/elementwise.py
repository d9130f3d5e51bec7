"""Producer-consumer fusion.

Each generic, from the last to the first, takes in a whole cluster of producers at once. Fusing
pair by pair would copy a growing body again and again.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from heapq import heappop, heappush

from conversion.diagnostics.location import fuse
from conversion.dialects import arith, linalg, tensor
from conversion.dialects.linalg import Generic, Structured
from conversion.dialects.linalg_named import Fill
from conversion.emit import Builder
from conversion.ir import AffineMap, Location, Operation, Region, ScalarAttr, Value
from conversion.ir.fields import SEGMENTS
from conversion.ir.sharing import share_if_possible
from conversion.rewrite.rules import RuleSet, require
from conversion.rewrite.tracing import LISTENER, Attempt
from conversion.transforms.fusion.bodies import Member, Recipe, fused_body
from typeconv import FloatType, IntegerType
from typeconv.caching import recent

Control = Callable[[Structured, Generic], bool]
"""Gets a producer and a consumer, and may veto their fusion."""

MAX_CLUSTER = 256
"""The most producers in one cluster, since compilers take more than linear time over one body."""

Read = tuple[Value, AffineMap]
"""A value, and which of its elements the consumer needs at each point of its loops."""


Maps = tuple[AffineMap, ...]

Producer = tuple[int, Structured, Maps, bool]
"""A candidate: its priority, the op, its maps, and whether it is free. Later ops come first."""


def fuse_producers(
    root: Operation, control: Control | None = None, *, repeats_work: bool = False
) -> None:
    """Fuses producers into their consumers under `root`.

    With `repeats_work`, a producer that has no other user joins however often it then runs.
    """
    fuse_among(root.skim(), control, repeats_work=repeats_work)


def fuse_among(
    all_ops: Iterable[Operation],
    control: Control | None = None,
    *,
    repeats_work: bool = False,
    into: Container[Operation] | None = None,
) -> None:
    """Fuses among the given ops. With `into`, only those ops take in their producers."""
    ops = [op for op in all_ops if isinstance(op, Structured) and op.results]
    producers, b, listener = _producers_among(ops), Builder(), LISTENER.get()
    for consumer in reversed(ops):
        if consumer.parent is not None and _may_change(consumer) and (not into or consumer in into):
            assert isinstance(consumer, Generic)
            cluster = _Cluster(consumer, producers, control, repeats_work)
            cluster.grow()
            if listener is not None:
                for producer, refusal in cluster.verdicts():
                    listener(Attempt("fuse_producer", producer.name, producer.location, refusal))
            cluster.merge(b)


def producer_rules(control: Control | None = None) -> RuleSet:
    """Producer fusion as a rule set, to mix with others. It takes in only the direct producers."""
    rules = RuleSet()

    @rules.rule(Generic)
    def fuse_producer(op: Generic, b: Builder) -> None:
        require(_may_change(op), "it works on memrefs, or names a library call")
        direct = [x.producer for x in op.inputs if isinstance(x.producer, Structured)]
        # One that feeds another has to wait for it, or it would be read in two ways at once.
        waiting = {x.producer for other in direct if is_elementwise(other) for x in other.operands}
        cluster = _Cluster(op, _producers_among(x for x in direct if x not in waiting), control)
        cluster.grow()
        refusals = [refusal for _, refusal in cluster.verdicts()]
        require(None in refusals, "; ".join(map(str, refusals)) or "no linalg op gives an input")
        cluster.merge(b)

    return rules


splat_rules = RuleSet()


@splat_rules.rule(Generic)
def fold_uniform_constants(op: Generic, b: Builder) -> None:
    require(_may_change(op), "it works on memrefs, or names a library call")
    require(_Cluster(op, {}, None).merge(b), "no input is a constant that its body can hold")


def _may_change(op: Structured) -> bool:
    return isinstance(op, Generic) and bool(op.results) and "library_call" not in op.attributes


def _producers_among(ops: Iterable[Structured]) -> dict[Value, Producer]:
    return {
        op.results[0]: (-position, op, op.maps, is_free(op))
        for position, op in enumerate(ops)
        if not _is_output_fill(op) and is_elementwise(op)
    }


def _is_output_fill(op: Structured) -> bool:
    """Whether the op is a fill whose only use is as an output, as that of a reduction is."""
    if type(op) is not Fill or not op.results or len(op.results[0].uses) != 1:
        return False
    [(user, position)] = op.results[0].uses
    return isinstance(user, Structured) and position == len(user.operands) - 1


def is_elementwise(op: Structured) -> bool:
    """Whether any one element of the op's result can be computed alone."""
    body = op.stored_regions[0]
    is_pure = bool(body.shared) or not op.has_effects
    return (
        len(op.results) == 1 and not body.args[-1].uses and op.maps[-1].is_permutation and is_pure
    )


def is_free(op: Structured) -> bool:
    """Whether the op costs no more to repeat than to read.

    That holds for a copy, a fill, an iota and a converted constant.
    """
    body = op.stored_regions[0]
    if not (_only_casts if body.shared else _only_casts.__wrapped__)(body):
        return False
    return body.first is body.last or all(
        _uniform_value(_unwrapped(value)) is not None for value in op.operands[:-1]
    )


@recent
def _only_casts(body: Region) -> bool:
    return all(isinstance(op, linalg.Index | arith.Cast | arith.Constant) for op in body.body())


@recent
def _through(maps: Maps, read: AffineMap) -> tuple[Maps, AffineMap]:
    """A producer's input maps, and its loop counters, in terms of the consumer's loops."""
    counters = maps[-1].inverse().compose(read)
    return tuple(input_map.compose(counters) for input_map in maps[:-1]), counters


class _Cluster:
    """A consumer and the producers that it takes in, latest first."""

    def __init__(
        self,
        root: Generic,
        producers: dict[Value, Producer],
        control: Control | None,
        repeats_work: bool = False,
    ) -> None:
        self._root, self._producers, self._control = root, producers, control
        self._repeats_work = repeats_work
        self._verdicts: list[tuple[Operation, str | None]] = []
        self._inputs: dict[Value, dict[AffineMap, None]] = {}
        self._candidates: list[Producer] = []
        self._members: list[tuple[Read, Operation, list[Read], AffineMap]] = []
        self._locations: list[Location | None] = []
        self._vanishing: set[Operation] = {root}
        count, maps = len(root.results), root.maps
        self._output_maps, self._outputs = maps[-count:], root.operands[-count:]
        self._is_parallel = maps[-1].is_permutation
        self._root_reads = self._need(root.operands, maps[:-count])

    def _need(self, operands: list[Value], input_maps: Maps) -> list[Read]:
        reads = list(zip(operands, input_maps, strict=False))
        for value, read in reads:
            if value in self._inputs:
                self._inputs[value][read] = None
            else:
                self._inputs[value] = {read: None}
                if value in self._producers:
                    heappush(self._candidates, self._producers[value])
        return reads

    def grow(self) -> None:
        """Takes in producers, latest first, so that each is judged after all its users."""
        while self._candidates and len(self._members) < MAX_CLUSTER:
            _, producer, maps, is_free = heappop(self._candidates)
            result = producer.results[0]
            vanishes = self._has_all_uses(result)
            refusal = self._refusal(producer, maps, is_free, vanishes)
            self._verdicts.append((producer, refusal))
            if refusal is not None:
                continue
            if vanishes:
                self._vanishing.add(producer)
            # Each consumer gets a copy of a free op, such as the fill that many lines share.
            if not (is_free and producer.location and producer.location.is_shared):
                self._locations += (producer.location,)
            for read in self._inputs.pop(result):
                input_maps, counters = _through(maps, read)
                reads = self._need(producer.operands, input_maps)
                self._members.append(((result, read), producer, reads, counters))

    def verdicts(self) -> list[tuple[Operation, str | None]]:
        """Each linalg op that was met, with the reason if it stays outside."""
        others = (x.producer for x in self._inputs if isinstance(x.producer, Structured))
        reason = "it is not all-parallel with one result, written through a permutation"
        return self._verdicts + [(op, reason) for op in others if not is_elementwise(op)]

    def _refusal(
        self, producer: Structured, maps: Maps, is_free: bool, vanishes: bool
    ) -> str | None:
        if not (is_free or vanishes):
            return "its result is needed elsewhere too, so its work would be repeated"
        if not (is_free or self._repeats_work or self._runs_once(producer)):
            return "its elements are read more than once, so its work would be repeated"
        if not (self._is_parallel or self._keeps_loop_bounds(producer.results[0], maps)):
            return "a loop of the consumer would lose its bound"
        if self._control and not self._control(producer, self._root):
            return "the control function vetoes it"
        return None

    def _has_all_uses(self, value: Value) -> bool:
        """Whether every use of the value is as an input of an op that vanishes into the cluster.

        A use as an output needs the whole value stored.
        """
        for user, position in value.uses:
            if user not in self._vanishing or position >= len(user.operands) - len(user.results):
                return False
        return True

    def _runs_once(self, producer: Structured) -> bool:
        """Whether no element of the producer would be computed twice."""
        read, *others = self._inputs[producer.results[0]]
        if others or producer.parent is not self._root.parent:
            return False
        return read.is_permutation or all(
            size == 1 or loop in read.dims for loop, size in enumerate(self._root.loop_sizes)
        )

    def _keeps_loop_bounds(self, result: Value, maps: Maps) -> bool:
        """Whether each loop would still have an operand to take its size from, after the fusion."""
        bounded = {loop for output_map in self._output_maps for loop in output_map.dims}
        for value, reads in self._inputs.items():
            for read in reads:
                for input_map in _through(maps, read)[0] if value is result else [read]:
                    bounded.update(input_map.dims)
        return bounded.issuperset(range(self._output_maps[0].dim_count))

    def merge(self, b: Builder) -> bool:
        """Changes the consumer in place, and says whether there was anything to change."""
        root = self._root
        slots: dict[Read, int] = {}
        inputs: list[Value] = []
        input_maps, constants = [], []
        for value, reads in self._inputs.items():
            source, constant = self._simplified(value)
            for read in reads:
                if constant is None:
                    slots[value, read] = len(inputs)
                    inputs.append(source)
                    input_maps.append(read)
                else:
                    constants.append(constant)
                    slots[value, read] = -len(constants)
        operands = inputs + self._outputs
        if not self._members and operands == root.operands:
            return False

        members: list[Member] = []
        for key, producer, arguments, counters in reversed(self._members):
            slots[key] = len(inputs) + len(members)
            members.append((_body_of(producer), tuple(map(slots.__getitem__, arguments)), counters))
        [old_body], counters = (
            root.stored_regions,
            AffineMap.identity(self._output_maps[0].dim_count),
        )
        members.append((_body_of(root), tuple(map(slots.__getitem__, self._root_reads)), counters))
        elements = tuple([value.type.element for value in operands])

        if self._locations:
            root.location = fuse(root.location, self._locations)
        b.move_before(root)
        root.set_regions(
            [fused_body(b, Recipe(elements, len(inputs), tuple(constants), tuple(members)))]
        )
        root.set_operands(operands)
        root.attributes = {
            **root.attributes,
            "indexing_maps": (*input_maps, *self._output_maps),
            SEGMENTS: (len(inputs), len(self._outputs)),
        }
        for op in () if old_body.shared else old_body:
            op.erase()
        for (result, _), producer, _, _ in self._members:
            if not result.uses:
                producer.erase()
        return True

    def _simplified(self, value: Value) -> tuple[Value, ScalarAttr | None]:
        """An input without a tensor of rank 0 around it, and its value if that is one constant."""
        value = _unwrapped(value)
        bounds_no_loop = self._is_parallel or not value.type.rank
        return value, _uniform_value(value) if bounds_no_loop else None


def _body_of(op: Operation) -> Region:
    [body] = op.stored_regions
    return body if body.shared else share_if_possible(body)


def _unwrapped(value: Value) -> Value:
    op = value.producer
    return op.operands[0] if isinstance(op, tensor.FromElements) and not value.type.rank else value


def _uniform_value(value: Value) -> ScalarAttr | None:
    op = value.producer
    if not isinstance(op, arith.Constant):
        return None
    if isinstance(constant := op.value, ScalarAttr):
        return constant
    is_number = isinstance(value.type.element, IntegerType | FloatType)
    return constant.scalar() if constant.is_splat and is_number else None
