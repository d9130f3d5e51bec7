"""Structured ops whose names imply their maps and their body."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

from conversion.dialects import arith, complex
from conversion.dialects.linalg import PARALLEL, REDUCTION, Generic, Structured, Yield
from conversion.ir import AffineMap, Operation, Region, Value, attribute
from conversion.ir.attribute_kinds import AFFINE_MAP, Keyword, ListOf
from conversion.ir.sharing import share
from typeconv import I1, ComplexType, FloatType, IntegerType, Signedness, Type
from typeconv.caching import recent

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer

Variants = tuple[type[Operation] | None, ...]
"""An operator's op for booleans, for integers, for floats and for complex numbers."""

_CAST = Keyword("#linalg.type_fn", "cast_signed cast_unsigned")
ADD: Variants = arith.OrI, arith.AddI, arith.AddF, complex.Add
MULTIPLY: Variants = arith.AndI, arith.MulI, arith.MulF, complex.Mul
MAXIMUM: Variants = arith.MaxSI, arith.MaxSI, arith.MaximumF, None
MINIMUM: Variants = arith.MinSI, arith.MinSI, arith.MinimumF, None


class Named(Structured):
    cast = attribute(_CAST, default="cast_signed")
    input_count: ClassVar[int]
    converts_inputs: ClassVar[bool] = True  # to the output's element type
    reads_unsigned: ClassVar[bool] = False  # whatever `cast` says
    syntax = "$attrs ins($inputs : $type(inputs)) outs($outputs : $type(outputs))$body$results"

    @classmethod
    def compute(cls, body: Region, inputs: Sequence[Value], output: Value) -> Value:
        """Adds to `body` the ops that give the new output element."""
        return inputs[0]

    @classmethod
    @recent
    def body_for(cls, elements: tuple[Type, ...], *, unsigned: bool = False) -> Region:
        """Raises ValueError if the op is not defined on these element types."""
        if len(elements) != cls.input_count + 1:
            raise ValueError(f"takes {cls.input_count} inputs and one output")
        body = Region(elements, scalar=True)
        *inputs, output = body.args
        if cls.converts_inputs:
            unsigned = unsigned or cls.reads_unsigned
            inputs = [_convert(body, value, output.type, unsigned) for value in inputs]
        body.insert(Yield([cls.compute(body, inputs, output)]))
        return share(body)

    def verify(self) -> None:
        if self.operand_counts != (self.input_count, 1):
            raise self.error(f"takes {self.input_count} inputs and one output")
        super().verify()

    @property
    def is_edited(self) -> bool:
        """Whether its body is no longer the one that its name implies."""
        [body] = self.stored_regions
        if body.shared:
            return False
        elements = tuple(value.type.element for value in self.operands)
        try:
            implied = self.body_for(elements, unsigned=self.cast == "cast_unsigned")
        except ValueError:
            return True
        return _body_key(body) != _body_key(implied)

    def as_printed(self) -> Operation:
        if not self.is_edited:
            return self
        view = Generic(attributes=self.generic_attributes(), location=self.location)
        view.operands, view.results = self.operands, self.results
        view.stored_regions = self.stored_regions
        return view

    def generic_attributes(self) -> dict[str, Any]:
        """The attributes of the `linalg.generic` that has the same loops."""
        named = self.schema.by_key.keys() - Structured.schema.by_key.keys()
        kept = {key: x for key, x in self.attributes.items() if key not in named}
        return kept | {"indexing_maps": self.maps, "iterator_types": self.iterators}

    @classmethod
    def attributes_for(cls, maps: Sequence[AffineMap]) -> dict[str, Any]:
        """The attributes that would give this op these maps. The caller must check that they do."""
        return {}

    @classmethod
    def parse_body(cls, parser: Parser, draft: Draft) -> None:
        elements = tuple(value.type.element for value in draft.operands)
        unsigned = draft.attributes.get("cast") == "cast_unsigned"
        build = partial(cls.body_for, elements, unsigned=unsigned)
        draft.regions.append(parser.checked(parser.position, build, f"'{cls.name}' op"))

    def print_body(self, printer: Printer) -> str:
        return ""


def generalize_edited(root: Operation) -> None:
    """Turns each named op whose body was edited into a generic, since passes trust the name."""
    for op in root.skim():
        if op.stored_regions and isinstance(op, Named) and op.is_edited:
            generalize_in_place(op)


def generalize_in_place(op: Named) -> Generic:
    same: Operation = op
    same.attributes, same.__class__ = op.generic_attributes(), Generic
    assert isinstance(same, Generic)
    return same


def _body_key(body: Region) -> list[object]:
    """A key for comparing bodies.

    It leaves out attributes: an implied body has none, and a tag changes no value.
    """
    values = [*body.args, *(result for op in body for result in op.results)]
    numbers = {value: number for number, value in enumerate(values)}
    return [(type(op), [*map(numbers.get, op.operands)], op.result_types) for op in body]


def append(body: Region, kind: type[Operation], operands: Sequence[Value], type: Type) -> Value:
    op = kind(operands, [type])
    body.insert(op)
    return op.result


def _convert(body: Region, value: Value, target: Type, unsigned: bool) -> Value:
    source = value.type
    if source is target:
        return value
    if not all(isinstance(type, IntegerType | FloatType) for type in (source, target)):
        raise ValueError(f"cannot convert {source} to {target}")
    sign = Signedness.UNSIGNED if unsigned else Signedness.SIGNED
    ends = (IntegerType(x.width, sign) if type(x) is IntegerType else x for x in (source, target))
    return append(body, arith.cast_between(*ends), [value], target)


def arithmetic(body: Region, variants: Variants, *operands: Value) -> Value:
    type = operands[0].type
    kind = 0 if type is I1 else 1 + isinstance(type, FloatType) + 2 * isinstance(type, ComplexType)
    if (variant := variants[kind]) is None:
        raise ValueError(f"is not defined on {type}")
    return append(body, variant, operands, type)


class Pointwise(Named):
    """A named op whose body runs once for each output element."""

    @property
    def iterators(self) -> tuple[str, ...]:
        return (PARALLEL,) * self.operands[-1].type.rank

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return (AffineMap.identity(self.operands[-1].type.rank),) * len(self.operands)


class Copy(Pointwise, name="linalg.copy"):
    input_count = 1


class Fill(Pointwise, name="linalg.fill"):
    input_count = 1

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        rank = self.operands[-1].type.rank
        return AffineMap(rank, ()), AffineMap.identity(rank)


class Contraction(Named):
    """Adds products to its output. `equation` is in einsum's notation."""

    own_maps = attribute(ListOf(AFFINE_MAP), "indexing_maps", default=())
    equation: ClassVar[str]
    input_count = 2
    syntax = f"{{ indexing_maps = $own_maps}}{Named.syntax}"

    @classmethod
    def terms(cls) -> list[str]:
        return cls.equation.replace("->", ",").split(",")

    @classmethod
    def order(cls) -> str:
        """The letter of each loop."""
        return "".join(dict.fromkeys(cls.terms()[2] + cls.terms()[0]))

    @classmethod
    @cache
    def loops(cls) -> tuple[tuple[AffineMap, ...], tuple[str, ...]]:
        terms, letters = cls.terms(), cls.order()
        maps = tuple(AffineMap.projection(len(letters), map(letters.index, t)) for t in terms)
        return maps, tuple(PARALLEL if letter in terms[2] else REDUCTION for letter in letters)

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return self.own_maps or self.loops()[0]

    @property
    def iterators(self) -> tuple[str, ...]:
        return self.loops()[1]

    @classmethod
    def compute(cls, body: Region, inputs: Sequence[Value], output: Value) -> Value:
        return arithmetic(body, ADD, output, arithmetic(body, MULTIPLY, *inputs))


class Dot(Contraction, name="linalg.dot"):
    equation = "k,k->"


class Matvec(Contraction, name="linalg.matvec"):
    equation = "mk,k->m"


class Vecmat(Contraction, name="linalg.vecmat"):
    equation = "k,kn->n"


class MatrixProduct(Contraction):
    """A matrix product, in which either input may be transposed."""

    @classmethod
    def attributes_for(cls, maps: Sequence[AffineMap]) -> dict[str, Any]:
        plain, own = cls.loops()[0], []
        for usual, given in zip(plain, in_output_order(maps), strict=True):
            *batch, rows, columns = usual.results
            turned = AffineMap(usual.dim_count, (*batch, columns, rows))
            own.append(turned if given is turned and usual is not plain[2] else usual)
        return {} if tuple(own) == plain else {"indexing_maps": tuple(own)}


class Matmul(MatrixProduct, name="linalg.matmul"):
    equation = "mk,kn->mn"


class BatchMatmul(MatrixProduct, name="linalg.batch_matmul"):
    equation = "bmk,bkn->bmn"


CONTRACTIONS = (Dot, Matvec, Vecmat, Matmul, BatchMatmul)


class Contract(Contraction, name="linalg.contract"):
    """Any sum of products whose maps are projected permutations."""

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        maps: tuple[AffineMap, ...] = self.own_maps
        return maps

    @property
    def iterators(self) -> tuple[str, ...]:
        output = self.maps[-1]
        return tuple(PARALLEL if i in output.dims else REDUCTION for i in range(output.dim_count))

    @classmethod
    def attributes_for(cls, maps: Sequence[AffineMap]) -> dict[str, Any]:
        return {"indexing_maps": tuple(maps)}

    def verify(self) -> None:
        if len(self.maps) != 3 or not all(x.is_projected_permutation for x in self.maps):
            raise self.error("needs three indexing_maps, each a projected permutation")
        super().verify()
        users = [sum(loop in x.dims for x in self.maps) for loop in range(len(self.iterators))]
        if 1 in users or not self.reductions:
            raise self.error("needs a loop to sum over, and two operands for each of its loops")


def in_output_order(maps: Sequence[AffineMap]) -> tuple[AffineMap, ...]:
    """Renumbers the loops in the order in which the output, and then the inputs, use them."""
    plain = (loop for affine_map in (maps[-1], *maps) for loop in affine_map.dims)
    order = [loop for loop in dict.fromkeys(plain) if loop is not None]
    renumbering = AffineMap.projection(len(order), order).inverse()
    return tuple(affine_map.compose(renumbering) for affine_map in maps)
