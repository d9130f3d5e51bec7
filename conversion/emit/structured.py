"""The builder's layer for linalg ops and their scalar bodies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from conversion.dialects import linalg, linalg_named
from conversion.dialects.linalg import PARALLEL, REDUCTION
from conversion.emit.scalar import Dim, Operand, Scalar, clamp, maximum
from conversion.emit.tensors import TensorBuilder
from conversion.interfaces.constants import scalar_constant
from conversion.interfaces.traits import DestinationStyle, Terminator
from conversion.ir import AffineMap, Region, Value
from conversion.ir.fields import SEGMENTS
from conversion.ir.redundancy import eliminate_common_subexpressions, eliminate_dead_code
from typeconv import INDEX, TensorType, Type
from typeconv.caching import recent
from typeconv.rules import without_sign

Op = TypeVar("Op", bound=DestinationStyle)
ScalarFunction = Callable[..., Scalar | Sequence[Scalar]]
Body = ScalarFunction | Region


class StructuredBuilder(TensorBuilder):
    def scalar_region(
        self,
        types: Sequence[Type],
        function: ScalarFunction,
        terminator: type[Terminator] = linalg.Yield,
    ) -> Region:
        """A body that computes `function` of Scalars of `types`."""
        region = Region(map(without_sign, types), scalar=True)
        with self.inside(region):
            results = function(*map(self.scalar, region.args, types))
            results = [results] if isinstance(results, Scalar) else results
            self.create(terminator, [result.value for result in results])
        return self.sealed(region)

    def sealed(self, region: Region) -> Region:
        """Finishes a scalar region: copies in the constants that it reads, and runs DCE and CSE."""
        copies: dict[Value, Value] = {}
        for value in region.captures():
            if scalar_constant(value) and value.producer:
                region.insert(value.producer.clone(copies), region.first)
        for op in region.skim() if copies else ():
            op.set_operands(copies.get(value, value) for value in op.operands)
        eliminate_dead_code(region)
        eliminate_common_subexpressions(region)
        return region

    def inline(
        self, region: Region, arguments: Sequence[Scalar], counters: Sequence[Dim] | None = None
    ) -> list[Scalar]:
        """Copies a body here, and gives what it yields. `counters` replace its `linalg.index`."""
        mapping = {arg: x.value for arg, x in zip(region.args, arguments, strict=True)}
        self.inline_mapped(region, mapping, None if counters is None else counters.__getitem__)
        return [self.scalar(mapping.get(value, value)) for value in region.yielded]

    def inline_mapped(
        self, region: Region, mapping: dict[Value, Value], counter: Callable[[int], Dim] | None
    ) -> None:
        indices = linalg.index_ops(region) if counter else []
        counters = {op.result: self.index(counter(op.loop)) for op in indices if counter}
        mapping |= counters
        for op in region.body():
            if op not in indices:
                self.clone(op, mapping)
        for original, value in counters.items():
            copy = mapping[original].producer
            if copy is not None and copy is not value.producer:  # it was nested in a cloned op
                copy.replace_with([value])

    def loop_index(self, loop: int) -> Scalar:
        """Within the body of a generic: the counter of one of its loops."""
        return self.scalar(self.pooled(("index", loop), linalg.Index, INDEX, {"dim": loop}))

    def structured(
        self,
        kind: type[Op],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        attributes: Mapping[str, Any] | None = None,
        regions: Sequence[Region] = (),
    ) -> Op:
        """Builds any op that has `ins` and `outs`."""
        types = [value.type for value in outputs if isinstance(value.type, TensorType)]
        attributes = {**(attributes or {}), SEGMENTS: (len(inputs), len(outputs))}
        return self.create(kind, [*inputs, *outputs], types, attributes, regions)

    def named(
        self,
        kind: type[linalg_named.Named],
        inputs: Sequence[Value],
        output: Value,
        attributes: Mapping[str, Any] | None = None,
    ) -> Value:
        elements = tuple([value.type.element for value in (*inputs, output)])
        unsigned = attributes is not None and attributes.get("cast") == "cast_unsigned"
        body = kind.body_for(elements, unsigned=unsigned)
        op = self.structured(kind, inputs, [output], attributes, [body])
        return op.results[0] if op.results else output

    def generic(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        maps: Sequence[AffineMap],
        body: Body,
        reductions: Iterable[int] = (),
    ) -> list[Value]:
        """Builds a `linalg.generic`.

        `body` gets an element of each input and output. `reductions` lists the reduction loops.
        """
        if not isinstance(body, Region):
            body = self.scalar_region([x.type.element for x in (*inputs, *outputs)], body)
        attributes = _generic_attributes(tuple(maps), tuple(reductions), len(inputs))
        types = [value.type for value in outputs if isinstance(value.type, TensorType)]
        return self.create(linalg.Generic, [*inputs, *outputs], types, attributes, [body]).results

    def map(
        self,
        inputs: Sequence[Value],
        element: Type,
        body: Body,
        *,
        shape: Sequence[Dim] | None = None,
        maps: Sequence[AffineMap] | None = None,
    ) -> Value:
        """A new tensor, each element computed from those of the inputs.

        `maps` go from a place in the result to one in each input. Without them the inputs have
        the result's shape, or rank 0. A Region as `body` has a last argument that it ignores.
        """
        if shape is None:
            shape = self.shape(max(inputs, key=lambda value: value.type.rank))
        identity = AffineMap.identity(len(shape))
        if maps is None:
            maps = [identity if x.type.rank else AffineMap(len(shape), ()) for x in inputs]
        if not isinstance(body, Region):
            function = body
            types = [*(value.type.element for value in inputs), element]
            body = self.scalar_region(types, lambda *scalars: function(*scalars[:-1]))
        return self.generic(inputs, [self.empty(shape, element)], [*maps, identity], body)[0]

    def tabulate(self, shape: Sequence[Dim], element: Type, function: ScalarFunction) -> Value:
        """A new tensor, each element computed from its indices."""
        loops = range(len(shape))
        return self.map([], element, lambda: function(*map(self.loop_index, loops)), shape=shape)

    def full(self, shape: Sequence[Dim], value: Operand, element: Type | None = None) -> Value:
        """A tensor filled with one value. `element` is needed if `value` is a Python number."""
        scalar = value if isinstance(value, Scalar) else self.constant(value, element or INDEX)
        if not shape:
            return self.from_elements([scalar])
        return self.named(linalg_named.Fill, [scalar.value], self.empty(shape, scalar.type))

    def rearrange(self, source: Value, shape: Sequence[Dim], source_map: AffineMap) -> Value:
        """A new tensor that has, at each place, the element of `source` that the map gives."""
        if (splat := self.splat_value(source)) is not None:
            return self.full(shape, splat)
        if source_map.is_identity:
            return source
        element = source.type.element
        return self.map([source], element, _copy_body(element), shape=shape, maps=[source_map])

    def transpose(self, source: Value, permutation: Sequence[int]) -> Value:
        shape = self.shape(source)
        source_map = AffineMap.projection(len(shape), permutation).inverse()
        return self.rearrange(source, [shape[axis] for axis in permutation], source_map)

    def concatenate(self, parts: Sequence[Value], axis: int) -> Value:
        shape = list(self.shape(parts[0]))
        lengths = [self.dim(part, axis) for part in parts]
        shape[axis] = sum(lengths)
        whole = self.empty(shape, parts[0].type.element)
        offsets: list[Dim] = [0] * len(shape)
        for part, length in zip(parts, lengths, strict=True):
            whole = self.insert_slice(part, whole, offsets)
            offsets[axis] += length
        return whole

    def pad(
        self,
        source: Value,
        filler: Scalar,
        low: Sequence[Dim],
        high: Sequence[Dim],
        interior: Sequence[Dim] | None = None,
    ) -> Value:
        """Puts `interior` fillers between neighbours, then pads. A negative edge crops."""
        steps = [gap + 1 for gap in interior or [0] * len(low)]
        shape, firsts, counts, offsets = [], [], [], []
        for size, before, after, step in zip(self.shape(source), low, high, steps, strict=True):
            extent = before + size + maximum(size - 1, 0) * (step - 1) + after
            first = clamp(0, (step - 1 - before) // step, size)
            end = clamp(first, (extent - before + step - 1) // step, size)
            shape.append(extent)
            firsts.append(first)
            counts.append(end - first)
            offsets.append(clamp(0, before + first * step, extent))
        padded = self.full(shape, filler)
        if 0 in counts:
            return padded
        return self.insert_slice(self.slice(source, firsts, counts), padded, offsets, steps)


@recent
def _copy_body(element: Type) -> Region:
    return linalg_named.Copy.body_for((element, element))


@recent
def _generic_attributes(
    maps: tuple[AffineMap, ...], reductions: tuple[int, ...], input_count: int
) -> Mapping[str, Any]:
    loops = range(maps[0].dim_count)
    return {
        "indexing_maps": maps,
        "iterator_types": tuple(REDUCTION if loop in reductions else PARALLEL for loop in loops),
        SEGMENTS: (input_count, len(maps) - input_count),
    }
