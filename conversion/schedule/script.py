"""Builds transform scripts from Python."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from conversion.dialects import transform
from conversion.dialects.builtin import Module
from conversion.dialects.transform import ANY_OP, I64_PARAM
from conversion.interfaces.shaped import split_mixed
from conversion.ir import UNIT, Attribute, DictAttr, Operation, Region, ScalarAttr, Value, verify
from conversion.ir.fields import SEGMENTS
from conversion.schedule.interpreter import apply_script
from typeconv import I64, FunctionType, Type


class Script:
    """One named sequence, `@__transform_main`. Each method adds an op, and gives its results.

    Where a method takes numbers, each may also be a param, or a handle to an op that gives one.
    """

    def __init__(self) -> None:
        self._body = Region([ANY_OP])
        self._body.insert(transform.Yield())
        self.root = self._body.args[0]
        attributes = {
            "sym_name": transform.ENTRY_POINT,
            "function_type": FunctionType((ANY_OP,), ()),
            "arg_attrs": (DictAttr.of({transform.READONLY: UNIT}),),
        }
        symbols = Region()
        symbols.insert(transform.NamedSequence(attributes=attributes, regions=[self._body]))
        self.module = Module((), (), {"transform.with_named_sequence": UNIT}, [symbols])

    def __str__(self) -> str:
        return str(self.module)

    def apply(self, payload: Module) -> None:
        """Runs the script, which changes the payload in place."""
        verify(self.module)
        apply_script(payload, self.module)
        verify(payload)

    def match(
        self,
        *names: str,
        within: Value | None = None,
        interface: str | None = None,
        attributes: Mapping[str, Attribute] | None = None,
    ) -> Value:
        conditions = {
            "ops": names,
            "interface": interface,
            "op_attrs": attributes and DictAttr.of(attributes),
        }
        return self._add(transform.Match, [within or self.root], conditions)[0]

    def param(self, number: int) -> Value:
        value = {"value": ScalarAttr.of(number, I64)}
        return self._add(transform.ParamConstant, [], value, [I64_PARAM])[0]

    def split(self, handle: Value, count: int) -> list[Value]:
        return self._add(transform.SplitHandle, [handle], {}, [ANY_OP] * count)

    def merge(self, *handles: Value, deduplicate: bool = False) -> Value:
        return self._add(transform.MergeHandles, handles, {"deduplicate": deduplicate})[0]

    def producer(self, handle: Value, operand: int) -> Value:
        return self._add(transform.GetProducer, [handle], {"operand_number": operand})[0]

    def to_dps(self, target: Value) -> Value:
        return self._add(transform.ToDps, [target], {})[0]

    def generalize(self, target: Value) -> Value:
        return self._add(transform.Generalize, [target], {})[0]

    def specialize(self, target: Value) -> Value:
        return self._add(transform.Specialize, [target], {})[0]

    def tile(
        self, target: Value, sizes: Sequence[int | Value], *, interchange: Sequence[int] = ()
    ) -> list[Value]:
        """Tiles the targets. Gives the tiled ops, then the loops of each size that is not 0."""
        static, dynamic = split_mixed(sizes)
        attributes = {
            "static_sizes": static,
            "scalable_sizes": (0,) * len(static),
            "interchange": tuple(interchange),
        }
        types = [ANY_OP] * (1 + len(static) - static.count(0))
        return self._add(transform.TileUsingFor, [target, *dynamic], attributes, types)

    def pad(
        self,
        target: Value,
        dimensions: Sequence[int],
        *,
        multiples: Sequence[int | Value] = (),
        values: Sequence[Attribute | float] = (),
        nofold: Sequence[bool] = (),
        transposes: Sequence[Sequence[int]] = (),
        copy_back: str | None = None,
    ) -> list[Value]:
        """Pads the targets.

        Gives the padded ops, the pads and the copies. A number in `values` takes its operand's
        type.
        """
        static, dynamic = split_mixed(multiples)
        attributes = {
            "static_pad_to_multiple_of": static,
            "padding_dimensions": tuple(dimensions),
            "padding_values": tuple(repr(x) if type(x) in (int, float) else x for x in values),
            "nofold_flags": tuple(map(int, nofold)),
            "transpose_paddings": tuple(map(tuple, transposes)),
            "copy_back_op": copy_back,
        }
        return self._add(transform.Pad, [target, *dynamic], attributes, [ANY_OP] * 3)

    @contextmanager
    def suppressing_failures(self) -> Iterator[None]:
        """Within this block, an op that fails silenceably is skipped.

        Handles that are made in the block are not valid after it.
        """
        outer, body = self._body, Region([ANY_OP])
        body.insert(transform.Yield())
        attributes = {"failure_propagation_mode": "suppress", SEGMENTS: (1, 0)}
        outer.insert(transform.InlineSequence([self.root], (), attributes, [body]), outer.last)
        self._body = body
        try:
            yield
        finally:
            self._body = outer

    def _add(
        self,
        kind: type[Operation],
        operands: Sequence[Value],
        attributes: Mapping[str, Any],
        types: Sequence[Type] = (ANY_OP,),
    ) -> list[Value]:
        given = {k: v for k, v in attributes.items() if v is not False and v not in (None, (), {})}
        op = kind(operands, types, given)
        self._body.insert(op, self._body.last)
        return op.results
