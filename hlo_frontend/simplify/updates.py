"""Adds a slice that is padded with zeros in place. Else a loop's gradient takes quadratic time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from conversion.emit import Builder
from conversion.ir import Operation, Value
from conversion.ir.redundancy import erase_unused
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.control import While
from hlo_frontend.dialect.indexing import Scatter
from hlo_frontend.dialect.movement import DynamicUpdateSlice, Pad, Reshape, Transpose
from hlo_frontend.dialect.reduction import applied_op
from hlo_frontend.simplify.patches import Patch, first_patch, patch_after
from hlo_frontend.simplify.values import (
    anywhere,
    before_layout,
    either,
    filled,
    is_plain,
    is_zero,
    reshaped,
)
from hlo_frontend.simplify.zeros import Zeros
from typeconv import FloatType, IntegerType

_STARTS = frozenset([DynamicUpdateSlice, Pad, Scatter])
_MOST_OPS = 64
"""The most ops between the zeros and the sum, counted along every path."""


class _Sparse(NamedTuple):
    """A value that is zero but for some windows."""

    sources: tuple[Value, ...] = ()  # the sparse operands of its op
    op_count: int = 1
    is_computed: bool = False  # so its zeros may be -0, or NaN
    is_reshaped: bool = False
    may_overlap: bool = False


def update_in_place(ops: Sequence[Operation]) -> bool:
    """Rewrites sums with mostly zero tensors as updates in place. Says whether any changed."""
    starts = {op for op in ops if type(op) in _STARTS and _starts_from_zeros(op)}
    return bool(starts) and _Updater(ops).run(ops, starts)


def _starts_from_zeros(op: Operation) -> bool:
    if not isinstance(op, DynamicUpdateSlice | Pad | Scatter):
        return False
    if isinstance(op, Pad):
        part, fits = op.source, _only_surrounds(op)
    elif isinstance(op, Scatter):
        part, fits = op.updates[0], is_zero(op.inputs[0]) and applied_op(op.body) is hlo.Add
        fits = fits and op.result.type is op.inputs[0].type
    else:
        part, fits = op.update, is_zero(op.source)
    whole = op.result.type
    is_small = part.type.is_static and (not whole.is_static or 0 < 2 * part.type.size <= whole.size)
    return fits and is_small and is_plain(op)


def _only_surrounds(op: Pad) -> bool:
    return is_zero(op.filler) and min((0, *op.low, *op.high)) == 0 and not any(op.interior)


def _loop_around(op: Operation) -> While | None:
    return next((outer for outer in op.ancestors() if isinstance(outer, While)), None)


def _may_repeat(op: Scatter) -> bool:
    indices = op.indices.type
    windows = [indices.shape[axis] for axis in op.dims.batch_axes(indices.rank)]
    return not op.unique_indices and any(count != 1 for count in windows)


def _is_linear_in(op: Operation, source: Value, loop: While, *, may_overlap: bool) -> bool:
    """Whether the op is linear in the source, by a factor that costs a turn little to check."""
    if isinstance(op, hlo.Select):
        return all(x is source or is_zero(x) for x in (op.on_true, op.on_false))
    if isinstance(op, hlo.Multiply) or (isinstance(op, hlo.Divide) and op.lhs is source):
        factor = before_layout(op.operands[op.lhs is source])
        return factor.type.size == 1 or not _is_from(loop, factor)
    if isinstance(op, hlo.Convert):
        return not may_overlap and op.result.type.width >= 16  # a narrower type may have no 0
    return isinstance(op, hlo.Negate)


def _is_from(loop: While, value: Value) -> bool:
    return value in loop.body.args or (
        value.producer is not None and loop in value.producer.ancestors()
    )


class _Updater:
    def __init__(self, ops: Sequence[Operation]) -> None:
        self._zeros, self._b = Zeros(op for op in ops if type(op) is While), Builder()
        self._sparse: dict[Value, _Sparse] = {}
        self._scatters: dict[Value, Scatter] = {}

    def run(self, ops: Sequence[Operation], starts: set[Operation]) -> bool:
        changed, reached = False, set(starts)
        for op in (op for op in ops if op in reached):
            sources = tuple(x for x in op.operands if x in self._sparse)
            if sources and (sparse := self._keeps_zeros(op, sources)):
                self._sparse[op.result] = sparse
            elif isinstance(op, Reshape) and op.source in self._scatters:
                self._scatters[op.result] = self._scatters[op.source]
            elif op not in starts:
                changed |= isinstance(op, hlo.Add) and self._update(op)
                continue
            elif isinstance(op, Scatter):
                self._scatters[op.result] = op
            else:
                self._sparse[op.result] = _Sparse()
            reached.update(op.result.users)
        return changed

    def _keeps_zeros(self, op: Operation, sources: tuple[Value, ...]) -> _Sparse | None:
        known = [self._sparse[source] for source in sources]
        flags = map(any, zip(*(x[2:] for x in known), strict=True))
        sparse = _Sparse(sources, 1 + sum(x.op_count for x in known), *flags)
        if sparse.op_count > _MOST_OPS or not all(x.type.is_static for x in op.operands):
            return None
        if isinstance(op, Reshape):
            return sparse._replace(is_reshaped=True)
        if isinstance(op, Transpose) or (isinstance(op, Pad) and _only_surrounds(op)):
            return None if sparse.is_reshaped else sparse
        loop = _loop_around(op)
        if loop is None or not isinstance(op, hlo.Elementwise):
            return None
        if not all(isinstance(x.type.element, FloatType) for x in (op.result, *sources)):
            return None
        if isinstance(op, hlo.Add) and len(sources) == 2:
            return sparse._replace(may_overlap=True)
        if len(sources) == 1 and _is_linear_in(
            op, sources[0], loop, may_overlap=sparse.may_overlap
        ):
            return sparse._replace(is_computed=True)
        return None

    def _update(self, op: hlo.Add) -> bool:
        for whole, term in (op.operands, op.operands[::-1]):
            if (term in self._sparse or term in self._scatters) and is_plain(op):
                self._b.move_before(op)
                if whole.type is op.result.type and (new := self._sum(op, whole, term)):
                    self._zeros.carry_over(op.result, new)
                    op.result.replace_with(new)
                    erase_unused(op)
                    return True
        return False

    def _sum(self, op: hlo.Add, whole: Value, term: Value) -> Value | None:
        """Builds `whole + term` as an update of `whole`, or gives None if values would change."""
        b, zeros, scatter = self._b, self._zeros, self._scatters.get(term)
        sparse = self._sparse.get(term) or _Sparse(may_overlap=_may_repeat(self._scatters[term]))
        is_in_loop, element = _loop_around(op) is not None, whole.type.element
        rounds = sparse.may_overlap and not isinstance(element, IntegerType)
        if rounds and not (is_in_loop and element.width >= 32):
            return None

        def updated(whole: Value, into: Value) -> Value:
            if scatter is None:
                for patch in self._patches(term):
                    whole = into = patch.added_to(b, whole, into=into)
                return into
            base = reshaped(b, into, scatter.result.type.shape)
            new = b.insert(scatter.clone())
            new.set_operand(0, base)
            return reshaped(b, new.result, whole.type.shape)

        doubts = [] if zeros.is_clean(whole) else [zeros.doubt(whole)]
        if None in doubts:
            is_exact = not sparse.is_computed and (scatter is not None or not sparse.may_overlap)
            if not (is_exact and whole.type.is_static):
                return None
            cleaned = b.emit(hlo.Add, [whole, filled(b, 0, whole.type)], whole.type)
            return updated(cleaned if zeros.is_clean(op.result) else whole, cleaned)
        flags = [*filter(None, doubts), *self._nan_flags(term)]
        if not flags:
            return updated(whole, whole)
        flag = reduce(lambda x, y: b.emit(hlo.Or, [x, y], x.type), flags)
        return either(b, flag, lambda: self._dense_sum(op, term), lambda: updated(whole, whole))

    def _ops_behind(self, term: Value) -> list[Operation]:
        """The ops from the zeros to a sparse value, each after its operands."""
        assert term.producer is not None
        sources = [x for x in term.producer.operands if x in self._scatters][:1]
        sources = [*self._sparse[term].sources] if term in self._sparse else sources
        earlier = (op for source in sources for op in self._ops_behind(source))
        return list(dict.fromkeys([*earlier, term.producer]))

    def _patches(self, term: Value) -> list[Patch]:
        b, op, sources = self._b, term.producer, self._sparse[term].sources
        assert op is not None
        if not sources:
            assert isinstance(op, DynamicUpdateSlice | Pad)
            return [first_patch(b, op)]
        patches = [(source, patch) for source in sources for patch in self._patches(source)]
        if isinstance(op, hlo.Add):
            return [patch for _, patch in patches]
        return [patch_after(b, op, source, patch) for source, patch in patches]

    def _nan_flags(self, term: Value) -> list[Value]:
        """Flags that are set if a factor makes NaN of a zero."""
        b, flags = self._b, []
        for op in self._ops_behind(term):
            if isinstance(op, hlo.Multiply | hlo.Divide):
                factor = before_layout(next(x for x in op.operands if x not in self._sparse))
                scaled = b.emit(type(op), [filled(b, 0, factor.type), factor], factor.type)
                flags.append(anywhere(b, scaled, "NE", 0, "FLOAT"))
        return flags

    def _dense_sum(self, op: hlo.Add, term: Value) -> Value:
        """Rebuilds the original dense sum, for the branch where the update is not exact."""
        copies: dict[Value, Value] = {}
        for step in (*self._ops_behind(term), op):
            copies |= {x: filled(self._b, 0, x.type) for x in step.operands if is_zero(x)}
            self._b.insert(step.clone(copies))
        return copies[op.result]
