"""CHLO: the ops that JAX uses on top of StableHLO."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from conversion.emit import Dim, equal
from conversion.ir import Number, ScalarAttr, Value, attribute, operand, operands, region, segments
from conversion.ir.attribute_kinds import ANY, BOOL, INT, INT_LIST, IntegerList, ListOf
from conversion.ir.attributes import Attribute, OpaqueAttr
from conversion.syntax.format import parse_signature
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.attribute_kinds import Struct, enum
from hlo_frontend.dialect.base import BITS, COMPLEX, FLOAT, INEXACT, INTEGER, NUMBER, HloOp, kind_of
from hlo_frontend.dialect.contraction import DotDims, Product
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.dialect.sizes import Sizes, broadcast_size
from typeconv import DYNAMIC, I1, I32, TensorType, Type
from typeconv.types import spell_types

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class Arrowed(hlo.Elementwise):
    """An op whose types are written `operands -> result`.

    MHLO's version of it has one type for all, or a signature.
    """

    accepts = FLOAT

    @classmethod
    def parse_types(cls, parser: Parser, draft: Draft) -> None:
        if parser.at("("):
            parse_signature(parser, draft)
            return
        start, types = parser.position, parser.types()
        has_arrow = parser.accept("->")
        parser.check_types(draft.operands, types * (has_arrow or len(draft.operands)), start)
        draft.result_types = [parser.type()] if has_arrow else types

    def print_types(self, printer: Printer) -> str:
        return f"{spell_types(self.operand_types)} -> {self.result.type}"


class Unary(Arrowed, hlo.Unary):
    syntax = "$source$attrs : $types"


class Binary(Arrowed, hlo.Binary):
    syntax = "$lhs, $rhs$attrs : $types"


class Function(Unary):
    accepts = INEXACT


class Predicate(Unary):
    def result_element(self, element: Type) -> Type:
        return I1


class Acos(Function, name="chlo.acos"): ...


class Acosh(Function, name="chlo.acosh"): ...


class Asin(Function, name="chlo.asin"): ...


class Asinh(Function, name="chlo.asinh"): ...


class Atan(Function, name="chlo.atan"): ...


class Atanh(Function, name="chlo.atanh"): ...


class Conj(Function, name="chlo.conj"): ...


class Cosh(Function, name="chlo.cosh"): ...


class Sinh(Function, name="chlo.sinh"): ...


class Tan(Function, name="chlo.tan"): ...


class ArcKernel(Unary, name="chlo._asin_acos_kernel"):
    """What the complex `asin` and `acos` share."""

    accepts = COMPLEX


class Square(Unary, name="chlo.square"):
    accepts = NUMBER


class BesselI1e(Unary, name="chlo.bessel_i1e"): ...


class Digamma(Unary, name="chlo.digamma"):
    nan_at_zero = attribute(BOOL, default=False)  # our mark for an older XLA's value


class Lgamma(Unary, name="chlo.lgamma"): ...


class Erf(Unary, name="chlo.erf"): ...


class Erfc(Unary, name="chlo.erfc"): ...


class ErfInv(Unary, name="chlo.erf_inv"): ...


class IsInf(Predicate, name="chlo.is_inf"): ...


class IsNegInf(Predicate, name="chlo.is_neg_inf"): ...


class IsPosInf(Predicate, name="chlo.is_pos_inf"): ...


class NextAfter(Binary, name="chlo.next_after"): ...


class Polygamma(Binary, name="chlo.polygamma"):
    nan_at_zero = attribute(BOOL, default=False)  # as for digamma, which is its order 0
    nan_at_infinity = attribute(BOOL, default=False)  # as for zeta, which gives its other orders


class Zeta(Binary, name="chlo.zeta"):
    nan_at_infinity = attribute(BOOL, default=False)  # our mark for an older XLA's value


class MultiplyHigh(Binary, name="chlo.mulhi"):
    """The upper half of the product."""

    accepts = INTEGER


class ChloConstant(Constant, name="chlo.constant"): ...


class ConstantLike(HloOp, name="chlo.constant_like"):
    source = operand(TensorType)
    value = attribute(ANY)

    @property
    def number(self) -> Number:
        if isinstance(self.value, ScalarAttr):
            return self.value.value
        parts = re.fullmatch(r":\w+ ([-+.\de]+), ([-+.\de]+)", getattr(self.value, "body", ""))
        if parts is None and not isinstance(self.value, bool):
            raise self.error("needs a number as its value")
        return complex(*map(float, parts.groups())) if parts else self.value

    def infer(self, sizes: Sizes) -> Type:
        self.check(
            not self.number.imag or kind_of(self.result.type.element) is COMPLEX,
            "has a complex value, but a real result type",
        )
        return self.result.type.with_shape(self.source.type.shape)


class Broadcasting(HloOp):
    """An elementwise op on operands that broadcast, by default as NumPy's do."""

    plain: ClassVar[type[hlo.Elementwise]]
    inputs = operands(TensorType)
    axes = attribute(INT_LIST, "broadcast_dimensions", default=None)
    syntax = "$inputs$attrs : $signature"

    def result_axes(self, type: Type) -> Sequence[int]:
        """The axis of the result for each axis of an operand."""
        rank = max(x.rank for x in self.operand_types)
        is_placed = self.axes is not None and 0 < type.rank < rank
        return self.axes or () if is_placed else range(rank - type.rank, rank)

    def infer(self, sizes: Sizes) -> Type:
        self.check_count("operands", self.inputs, len(self.plain.schema.operands))
        shape: list[Dim] = [1] * max(type.rank for type in self.operand_types)
        placed: list[tuple[int, Dim]] = []
        for value in self.inputs:
            axes = self.result_axes(value.type)
            self.check_count("broadcast dimensions", axes, value.type.rank)
            self.check_axes("broadcast dimensions", axes, len(shape))
            placed += zip(axes, sizes.shape(value), strict=True)
        for axis, size in placed:
            shape[axis] = broadcast_size(shape[axis], size)
        problem = f"cannot broadcast {spell_types(self.operand_types)}"
        for axis, size in placed:
            sizes.require(equal(size, 1) | equal(size, shape[axis]), problem)
        alike = [Value(sizes.tensor(shape, type.element)) for type in self.operand_types]
        plain = self.plain(alike, self.result_types, self.attributes, (), self.location)
        return plain.infer(Sizes(plain))


class BroadcastCompare(Broadcasting, name="chlo.broadcast_compare"):
    plain = hlo.Compare
    direction = attribute(
        enum("comparison_direction", hlo.DIRECTIONS, "chlo"), "comparison_direction"
    )
    order = attribute(enum("comparison_type", hlo.ORDERS, "chlo"), "compare_type", default="NOTYPE")


for _plain in (
    hlo.Add, hlo.And, hlo.Atan2, hlo.Complex, hlo.Divide, hlo.Maximum, hlo.Minimum, hlo.Multiply,
    hlo.Or, hlo.Power, hlo.Remainder, hlo.Select, hlo.ShiftLeft, hlo.ShiftRightArithmetic,
    hlo.ShiftRightLogical, hlo.Subtract, hlo.Xor, NextAfter, Polygamma, Zeta,
):  # fmt: skip
    _name = f"chlo.broadcast_{_plain.name.partition('.')[2]}"
    type(f"Broadcast{_plain.__name__}", (Broadcasting,), {"plain": _plain}, name=_name)


class AnyTopK(HloOp):
    """The `k` largest or smallest along the last axis, in the total order, and their indices."""

    source = operand(TensorType)
    k = attribute(INT)
    largest = attribute(BOOL, default=True)
    result_count = 2

    def infer(self, sizes: Sizes) -> list[Type]:
        source, shape = self.source.type, sizes.shape(self.source)
        self.check_elements(self.source, BITS | FLOAT)
        fits = source.rank > 0 and self.k >= 0 and self.k <= shape[-1]
        sizes.require(fits, f"cannot select {self.k} elements along the last axis of {source}")
        sizes.require(shape[-1] <= I32.max, "has an axis too long for indices of 32 bits")
        values = source.with_shape((*source.shape[:-1], self.k))
        return [values, values.with_element(I32)]

    @classmethod
    def parse_results(cls, parser: Parser, draft: Draft) -> None:
        draft.result_types = parser.result_types()

    def print_results(self, printer: Printer) -> str:
        return f"({spell_types(self.result_types)})"


class TopK(AnyTopK, name="chlo.top_k"):
    is_stable = attribute(BOOL, default=True)
    syntax = "($source, k = $k{, is_stable = $is_stable})$attrs : $type(source) -> $results"


class MhloTopK(AnyTopK, name="mhlo.topk"):
    syntax = "($source, k = $k{, largest = $largest})$attrs : $type(source) -> $results"


class RaggedDims(NamedTuple):
    lhs_batching: tuple[int, ...] = ()
    rhs_batching: tuple[int, ...] = ()
    lhs_contracting: tuple[int, ...] = ()
    rhs_contracting: tuple[int, ...] = ()
    lhs_ragged: tuple[int, ...] = ()
    rhs_group: tuple[int, ...] = ()

    @property
    def dot(self) -> DotDims:
        return DotDims(*self[:4])


class _RaggedDimsKind(Struct[RaggedDims]):
    def decode(self, attribute: Attribute) -> RaggedDims:
        """MHLO nests the dimensions that a plain dot has too."""
        if isinstance(attribute, OpaqueAttr):
            flat = re.sub(
                r"dot_dimension_numbers\s*=\s*#mhlo\.dot<(.*?)>", r"\1", attribute.body or ""
            )
            attribute = OpaqueAttr(self.name, flat)
        return super().decode(attribute)


class RaggedDot(Product, name="chlo.ragged_dot"):
    """One axis of `lhs` is cut into groups.

    If it is free, each group meets its own slice of `rhs`. If it is contracted, each group gives
    its own slice of the result. If it is a batching axis, the groups change nothing.
    """

    group_sizes = operand(TensorType)
    dims = attribute(
        _RaggedDimsKind(
            "#chlo.ragged_dot", RaggedDims, " ".join(f"{x}_dimensions" for x in RaggedDims._fields)
        ),
        "ragged_dot_dimension_numbers",
    )
    precision = attribute(
        ListOf(enum("precision", "DEFAULT HIGH HIGHEST", "chlo")), "precision_config", default=()
    )

    @property
    def counting_axes(self) -> Sequence[int]:
        """The axes of `lhs` that correspond to the leading axes of `group_sizes`."""
        dims, [ragged] = self.dims, self.dims.lhs_ragged
        if self.group_sizes.type.rank == 1:
            return []
        is_contracted = ragged in dims.lhs_contracting
        own = dims.lhs_contracting if is_contracted else dims.dot.lhs_free(self.lhs.type.rank)
        ordered = [*dims.lhs_batching, *own]
        return ordered[: ordered.index(ragged)]

    def infer(self, sizes: Sizes) -> Type:
        lhs, rhs, dims, counts = self.lhs.type, self.rhs.type, self.dims, self.group_sizes.type
        self.check_elements(self.group_sizes, INTEGER)
        self.check_count("ragged dims", dims.lhs_ragged, 1)
        self.check_axes("ragged dims", dims.lhs_ragged, lhs.rank)
        self.check_count(
            "group dims", dims.rhs_group, dims.lhs_ragged[0] in dims.dot.lhs_free(lhs.rank)
        )
        used = dims.rhs_batching + dims.rhs_contracting + dims.rhs_group
        self.check_axes("rhs dims", used, rhs.rank)
        result = self.product_type(sizes, dims.dot, without=dims.rhs_group)
        problem = f"has group sizes {counts} that do not fit {lhs} and {rhs}"
        self.check(counts.rank, problem)
        given, left, right = map(sizes.shape, (self.group_sizes, self.lhs, self.rhs))
        groups = [right[axis] for axis in dims.rhs_group] or given[-1:]
        sizes.same(given, [*(left[axis] for axis in self.counting_axes), *groups], problem)
        is_contracted = dims.lhs_ragged[0] in dims.lhs_contracting
        return result.with_shape(counts.shape[-1:] * is_contracted + result.shape)


class Scan(HloOp, name="chlo.scan"):
    """The body takes a slice of each input and the carries; it gives output slices and carries."""

    inputs = operands(TensorType)
    initials = operands(TensorType)
    operand_counts = segments()
    result_counts = attribute(IntegerList(I32), "resultSegmentSizes", default=())
    axis = attribute(INT, "dimension")
    length = attribute(INT, "scan_dim_size", default=None)
    is_reverse = attribute(BOOL, default=False)
    body = region()
    result_count = None
    syntax = "($inputs) inits ($initials) dimension=$axis$attributes $body : $signature"

    @property
    def output_count(self) -> int:
        return len(self.results) - len(self.initials)

    def infer(self, sizes: Sizes) -> list[Type]:
        outputs, axis = self.result_types[: self.output_count], self.axis
        carries = [value.type for value in self.initials]
        stacks = [*(value.type for value in self.inputs), *outputs]
        self.check(stacks, "needs at least one input or output")
        fits = self.result_counts in ((), (len(outputs), len(carries)))
        self.check(fits, "has resultSegmentSizes that are not its counts of outputs and carries")
        self.check_axes("dimension", [axis], min(type.rank for type in stacks))
        declared = {type.shape[axis] for type in outputs} | {self.length}
        lengths = [sizes.shape(value)[axis] for value in self.inputs]
        lengths += [length for length in declared if length is not None and length != DYNAMIC]
        sizes.same(lengths[1:], lengths[:-1], "needs one length along its dimension")
        slices = [x.with_shape(x.shape[:axis] + x.shape[axis + 1 :]) for x in stacks]
        count = len(self.inputs)
        self.check_region(self.body, slices[:count] + carries, slices[count:] + carries)
        return outputs + carries
