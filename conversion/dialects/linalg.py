"""Structured ops: a nest of loops, a map from the loops into each operand, and a scalar body."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from conversion.dialects.builtin import SymbolUser
from conversion.dialects.func import Call, Func
from conversion.interfaces.traits import DestinationStyle, Terminator
from conversion.interfaces.verification import check_types
from conversion.ir import (
    AffineMap,
    Operation,
    Region,
    SymbolRef,
    Value,
    attribute,
    region,
    segments,
)
from conversion.ir.attribute_kinds import AFFINE_MAP, INT, STRING, SYMBOL, Keyword, ListOf
from typeconv import DYNAMIC, INDEX, MemRefType, ShapedType, TensorType, UnrankedTensorType

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer

PARALLEL, REDUCTION = "parallel", "reduction"


class Yield(Terminator, name="linalg.yield"): ...


class LoopNest(DestinationStyle):
    """Loops, maps and a body. Passes work on `Structured`, which `IndexedGeneric` first becomes."""

    operand_counts = segments()
    body = region()
    scalar_regions = True
    ends_with = (Yield,)

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        """The indexing maps: one for each input, then one for each output."""
        maps: tuple[AffineMap, ...] = self.attributes["indexing_maps"]
        return maps

    @property
    def iterators(self) -> tuple[str, ...]:
        iterators: tuple[str, ...] = self.attributes["iterator_types"]
        return iterators

    @property
    def reductions(self) -> list[int]:
        return [loop for loop, kind in enumerate(self.iterators) if kind == REDUCTION]

    @property
    def output_maps(self) -> tuple[AffineMap, ...]:
        return self.maps[self.operand_counts[0] :]

    def reads_output(self, position: int) -> bool:
        """Whether the body reads an output, or the loops leave a part of it unwritten."""
        is_read = bool(self.stored_regions[0].args[position - self.operand_counts[1]].uses)
        return is_read or not self.output_maps[position].is_permutation

    def loop_sources(self) -> list[tuple[Value, int]]:
        """For each loop, an operand and an axis that give its size: a static one if possible."""
        sources: dict[int, tuple[Value, int]] = {}
        for value, affine_map in zip(self.operands, self.maps, strict=True):
            for axis, loop in enumerate(affine_map.dims):
                if loop is not None and (loop not in sources or value.type.shape[axis] != DYNAMIC):
                    sources[loop] = value, axis
        return [sources[loop] for loop in range(len(self.iterators))]

    @property
    def loop_sizes(self) -> list[int]:
        return [value.type.shape[axis] for value, axis in self.loop_sources()]

    def verify(self) -> None:
        self._verify_operands()
        self._verify_maps()
        self._verify_sizes()
        self.verify_body()

    def _verify_operands(self) -> None:
        kinds = {type(value.type) for value in self.operands if isinstance(value.type, ShapedType)}
        if not self.outputs or not all(isinstance(x.type, ShapedType) for x in self.outputs):
            raise self.error("needs at least one output, and each must be a tensor or a memref")
        if any(isinstance(value.type, UnrankedTensorType) for value in self.operands):
            raise self.error("needs ranked operands")
        if kinds not in ({TensorType}, {MemRefType}):
            raise self.error("expected to have pure tensor or buffer semantics")
        expected = [value.type for value in self.outputs] if kinds == {TensorType} else []
        check_types(self, "results", self.results, expected)

    def _verify_maps(self) -> None:
        maps, loops = self.maps, len(self.iterators)
        if len(maps) != len(self.operands):
            raise self.error(
                f"expected the number of indexing_map ({len(maps)}) to be equal to the number of "
                f"input/output operands ({len(self.operands)})"
            )
        for i, (value, affine_map) in enumerate(zip(self.operands, maps, strict=True)):
            if affine_map.symbol_count:
                raise self.error(f"unexpected symbols in indexing_map #{i}")
            if affine_map.dim_count != loops:
                raise self.error(
                    f"expected indexing_map #{i} to have {loops} dim(s) "
                    "to match the number of loops"
                )
            if len(affine_map.results) != value.type.rank:
                raise self.error(
                    f"expected operand rank ({value.type.rank}) to match the result rank of "
                    f"indexing_map #{i} ({len(affine_map.results)})"
                )
        if not {loop for affine_map in maps for loop in affine_map.dims} >= set(range(loops)):
            raise self.error("expected the concatenation of maps in indexing_map to be invertible")

    def _verify_sizes(self) -> None:
        sizes = self.loop_sizes
        is_static = all(size > 0 for size in sizes)
        for i, (value, affine_map) in enumerate(zip(self.operands, self.maps, strict=True)):
            for axis, (size, index) in enumerate(
                zip(value.type.shape, affine_map.results, strict=True)
            ):
                if index.dim is not None:
                    needed = sizes[index.dim]
                    fits = size == needed
                elif is_static and index.is_linear:
                    lowest, highest = index.span(sizes)
                    needed, fits = highest + 1, lowest >= 0 and highest < size
                else:
                    continue
                if not fits and size != DYNAMIC:
                    raise self.error(
                        f"inferred input/output operand #{i} has shape's dimension #{axis} "
                        f"to be {needed}, but found {size}"
                    )

    def verify_body(self, index_count: int = 0) -> None:
        [body] = self.stored_regions
        elements = [value.type.element for value in self.operands]
        if len(body.args) != index_count + len(elements):
            raise self.error(
                "expected as many non-induction variable region arguments as the number of "
                "input/output operands"
            )
        for i, (argument, element) in enumerate(
            zip(body.args[index_count:], elements, strict=True), index_count
        ):
            if argument.type is not element:
                raise self.error(
                    f"expected type of bb argument #{i} ({argument.type}) to match element or self "
                    f"type of the corresponding operand ({element})"
                )
        check_types(self, "yielded values", body.yielded, elements[len(self.inputs) :])
        for index in index_ops(body):
            if not 0 <= index.loop < len(self.iterators):
                raise self.error(f"has {len(self.iterators)} loops, but reads index {index.loop}")


class Structured(LoopNest):
    """`linalg.generic`, and the named ops, which imply their maps and their body."""


class _GenericBase(LoopNest, SymbolUser):
    """The base of the generics, which state their maps and loops as attributes.

    In place of a region, one may name a function, `fun`. It then holds a body that calls the
    function, so that no pass needs a case for it.
    """

    fun = attribute(SYMBOL, default=None)
    indexing_maps = attribute(ListOf(AFFINE_MAP))
    iterator_types = attribute(ListOf(Keyword("#linalg.iterator_type", "parallel reduction")))
    library_call = attribute(STRING, default=None)
    doc = attribute(STRING, default=None)
    syntax = (
        "$traits{ ins($inputs : $type(inputs))} outs($outputs : $type(outputs))$extras$body$results"
    )

    @classmethod
    def index_count(cls, attributes: Mapping[str, Any]) -> int:
        """How many loop counters the body gets before the elements."""
        return 0

    @property
    def names_symbols(self) -> bool:
        """Whether the body is still just a call of `fun`. A pass may have changed it."""
        if "fun" not in self.attributes:
            return False
        call = self.body.first
        is_call = isinstance(call, Call) and call.next is self.body.last and call.callee == self.fun
        return is_call and self.body.yielded == self.body.body()[0].results

    def verify_symbols(self, symbols: dict[str, Operation]) -> None:
        function, indices = symbols.get(self.attributes["fun"]), self.index_count(self.attributes)
        if not isinstance(function, Func):
            raise self.error("expected fun attribute to refer to a defined symbol")
        takes, gives = function.type.inputs, function.type.results
        if len(takes) != indices + len(self.operands):
            counted = "loops + number of views" if indices else "views"
            raise self.error(f"expected fun arguments to match number of {counted}")
        if len(gives) != len(self.outputs):
            raise self.error("expected fun results to match number of output views")
        for i, (type, argument) in enumerate(zip(takes, self.body.args, strict=True)):
            if type is not argument.type:
                view = f"the same type as elemental type {argument.type} of view {i - indices}"
                wanted = "IndexType" if i < indices else view
                raise self.error(f"expected fun argument {i} to be of {wanted}")
        for i, (type, output) in enumerate(zip(gives, self.outputs, strict=True)):
            if type is not output.type.element:
                raise self.error(
                    f"expected fun result {i} to be of the same type as elemental type "
                    f"{output.type.element} of output view {i}"
                )

    @classmethod
    def parse_body(cls, parser: Parser, draft: Draft) -> None:
        if "fun" not in draft.attributes:
            draft.regions.append(parser.region(cls))
            return
        if parser.at("{"):
            raise parser.error(f"'{cls.name}' op expected either a region or a fun attribute")
        indices = [INDEX] * cls.index_count(draft.attributes)
        body = Region([*indices, *(value.type.element for value in draft.operands)])
        results = [value.type.element for value in draft.fields["outputs"]]
        call = Call(body.args, results, {"callee": draft.attributes["fun"]})
        body.insert(call)
        body.insert(Yield(call.results))
        draft.regions.append(body)

    def print_body(self, printer: Printer) -> str:
        return "" if self.names_symbols else f" {printer.body_of(self)}"

    @classmethod
    def parse_traits(cls, parser: Parser, draft: Draft) -> None:
        parser.attributes_into(draft)

    def print_traits(self, printer: Printer) -> str:
        """Prints the leading dictionary.

        Unlike the generic form, it has iterator types as strings.
        """
        declared = self.schema.by_key.keys() - {"operandSegmentSizes", "fun"}
        traits = {key: value for key, value in self.attributes.items() if key in declared}
        if self.names_symbols:
            traits["fun"] = SymbolRef(self.attributes["fun"])
        return printer.dictionary(traits)

    @classmethod
    def parse_extras(cls, parser: Parser, draft: Draft) -> None:
        if parser.accept("attrs ="):
            parser.attributes_into(draft)

    def print_extras(self, printer: Printer) -> str:
        extras = printer.op_attributes(self, self.attributes.keys() - self.schema.by_key.keys())
        return extras and f" attrs = {extras}"


class Generic(_GenericBase, Structured, name="linalg.generic"):
    def replaceable_inputs(self) -> Sequence[Value]:
        """The inputs with the one output's map: each element is read only as it is overwritten."""
        pairs = zip(self.inputs, self.maps, strict=False)
        return [x for x, places in pairs if places is self.maps[-1] and len(self.outputs) == 1]


class IndexedGeneric(_GenericBase, name="linalg.indexed_generic"):
    """The older form, whose body gets the loop counters first. Stock MLIR no longer has it."""

    @classmethod
    def index_count(cls, attributes: Mapping[str, Any]) -> int:
        return len(attributes.get("iterator_types", ()))

    def verify_body(self, index_count: int = 0) -> None:
        loops = len(self.iterators)
        if len(self.body.args) != loops + len(self.operands):
            raise self.error(
                "expected number of block arguments to match number of views + number of loops"
            )
        for i, argument in enumerate(self.body.args[:loops]):
            if argument.type is not INDEX:
                raise self.error(f"expected block argument {i} to be of IndexType")
        super().verify_body(loops)


def as_plain_generic(op: Generic | IndexedGeneric) -> Generic:
    """A detached copy in the one form that stock MLIR knows: a region, with `linalg.index`."""
    body, count = op.body.clone(location=op.location), op.index_count(op.attributes)
    for loop, argument in reversed(list(enumerate(body.args[:count]))):
        if argument.uses:
            index = Index((), [INDEX], {"dim": loop}, location=op.location)
            body.insert(index, body.first)
            argument.replace_with(index.result)
    del body.args[:count]
    attributes = {key: value for key, value in op.attributes.items() if key != "fun"}
    return Generic(op.operands, op.result_types, attributes, [body], op.location)


class Index(Operation, name="linalg.index"):
    """The counter of one loop of the structured op around it."""

    loop = attribute(INT, "dim")
    pure = True
    syntax = "$loop$attrs : $type(results)"

    def verify(self) -> None:
        check_types(self, "results", self.results, [INDEX])
        if not any(isinstance(op, LoopNest) for op in self.ancestors()):
            raise self.error("expected parent op with LinalgOp interface")


def index_ops(body: Region) -> list[Index]:
    """The `linalg.index` ops that read the loops around a body, not those of an op nested in it."""
    found, pending = [], [body]
    while pending:
        for inner in pending.pop():
            if isinstance(inner, Index):
                found.append(inner)
            elif not isinstance(inner, LoopNest):
                pending += inner.stored_regions
    return found
