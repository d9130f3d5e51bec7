"""Products that sum over shared axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from conversion.ir import attribute, operand
from hlo_frontend.dialect.attribute_kinds import PRECISIONS, Struct
from hlo_frontend.dialect.base import HloOp, other_axes, quantized_axis
from hlo_frontend.dialect.precision import (
    DOT_ALGORITHM,
    DOT_EXTENSION,
    check_algorithm,
    check_precision_config,
)
from hlo_frontend.dialect.sizes import Sizes
from typeconv import QuantizedType, SubChannelType, TensorType, Type

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class DotDims(NamedTuple):
    lhs_batching: tuple[int, ...] = ()
    rhs_batching: tuple[int, ...] = ()
    lhs_contracting: tuple[int, ...] = ()
    rhs_contracting: tuple[int, ...] = ()

    def lhs_free(self, rank: int) -> list[int]:
        return other_axes(rank, self.lhs_batching, self.lhs_contracting)

    def rhs_free(self, rank: int) -> list[int]:
        return other_axes(rank, self.rhs_batching, self.rhs_contracting)


def check_quantized_product(op: HloOp, rhs_axes: Sequence[int], result_axes: Sequence[int]) -> None:
    """Checks the quantized types of a dot or a convolution.

    Only `rhs` and the result may be quantized per axis, and only along the given axes.
    """
    types = *op.operand_types[:2], op.result.type
    lhs, rhs, result = (type.element for type in types)
    if not any(isinstance(element, QuantizedType) for element in (lhs, rhs, result)):
        return
    if not isinstance(rhs, QuantizedType) or type(lhs) is not type(result):
        raise op.error("must have quantized elements in all its types, or in rhs alone")
    if isinstance(rhs, SubChannelType) and rhs.expressed is lhs:
        return  # the weights are dequantized first, so their blocks may lie along any axis
    if SubChannelType in (type(rhs), type(result)):
        raise op.error("takes a scale for each block only in rhs, beside an lhs of floats")
    for tensor, axes in zip(types, ((), rhs_axes, result_axes), strict=True):
        if quantized_axis(tensor) not in (None, *axes):
            raise op.error(f"cannot have {tensor} quantized along that axis")
    if isinstance(lhs, QuantizedType) and isinstance(result, QuantizedType):
        # StableHLO's verifier lets the signs differ, as those of activations and weights often do.
        op.check(lhs.width == rhs.width, "needs one width of storage in lhs and rhs")
        has_scales = rhs.axis is not None or result.axis is None
        op.check(has_scales, "can have a scale for each index of its result only if rhs has")
        lhs, result = lhs.expressed, result.expressed
    op.check(lhs is rhs.expressed is result, "needs types that all express one type of float")


class Product(HloOp):
    lhs = operand(TensorType)
    rhs = operand(TensorType)
    precision = attribute(PRECISIONS, "precision_config", default=())
    algorithm = attribute(DOT_ALGORITHM, default=None)
    takes_per_axis = True
    takes_sub_channel = True
    shows = ("precision_config", "algorithm")

    def verify(self) -> None:
        super().verify()
        check_precision_config(self, self.precision, "C11")
        if self.algorithm:
            check_algorithm(self, self.algorithm, self.precision)

    def product_type(self, sizes: Sizes, dims: DotDims, without: Sequence[int] = ()) -> Type:
        """Checks a dot's dimensions, and gives its type.

        The result lacks the free axes of `rhs` in `without`.
        """
        lhs, rhs = self.lhs.type, self.rhs.type
        self.check_axes("lhs dims", dims.lhs_batching + dims.lhs_contracting, lhs.rank, "C3")
        self.check_axes("rhs dims", dims.rhs_batching + dims.rhs_contracting, rhs.rank, "C4")
        left_shape, right_shape = sizes.shape(self.lhs), sizes.shape(self.rhs)
        for what, left, right, spec in (
            ("batching", dims.lhs_batching, dims.rhs_batching, "C9"),
            ("contracting", dims.lhs_contracting, dims.rhs_contracting, "C10"),
        ):
            problem = f"has {what} dims {list(left)} x {list(right)} that differ in {lhs} and {rhs}"
            sizes.same(
                [left_shape[i] for i in left], [right_shape[i] for i in right], problem, spec
            )
        rhs_free = [axis for axis in dims.rhs_free(rhs.rank) if axis not in without]
        shape = [left_shape[axis] for axis in (*dims.lhs_batching, *dims.lhs_free(lhs.rank))]
        shape += [right_shape[axis] for axis in rhs_free]
        check_quantized_product(self, other_axes(rhs.rank, dims.rhs_contracting), range(len(shape)))
        return sizes.tensor(shape, self.result.type.element)

    @classmethod
    def parse_options(cls, parser: Parser, draft: Draft) -> None:
        if parser.accept(", precision ="):
            draft.attributes["precision_config"] = parser.attribute_of(PRECISIONS, "precision")
        if parser.accept(", algorithm ="):
            draft.attributes["algorithm"] = parser.attribute_of(DOT_ALGORITHM, "algorithm")

    def print_options(self, printer: Printer) -> str:
        text = (
            f", precision = {PRECISIONS.print(self.precision, printer)}" if self.precision else ""
        )
        return f"{text}, algorithm = <{self.algorithm}>" if self.algorithm else text


class DotGeneral(Product, name="stablehlo.dot_general"):
    """The result has the batching axes, then the free ones of `lhs`, then those of `rhs`."""

    dims = attribute(
        Struct("#stablehlo.dot", DotDims, " ".join(f"{x}_dimensions" for x in DotDims._fields)),
        "dot_dimension_numbers",
    )
    block_scaling_config = attribute(DOT_EXTENSION, default=None)
    sparsity_config = attribute(DOT_EXTENSION, default=None)
    syntax = "$lhs, $rhs, $dims$options$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        weights = self.rhs.type.element
        is_centered = not (isinstance(weights, QuantizedType) and any(weights.zero_points))
        self.check(is_centered, f"needs zero points of 0 in {self.rhs.type}", "C15")
        return self.product_type(sizes, self.dims)

    @classmethod
    def parse_dims(cls, parser: Parser, draft: Draft) -> None:
        def pair() -> tuple[tuple[int, ...], tuple[int, ...]]:
            lhs = parser.integers()
            parser.expect("x")
            return lhs, parser.integers()

        if parser.at("["):
            raise parser.error("a block_scaling_config or sparsity_config is not supported")
        batching: tuple[tuple[int, ...], tuple[int, ...]] = (), ()
        if parser.accept("batching_dims ="):
            batching = pair()
            parser.expect(",")
        parser.expect("contracting_dims =")
        draft.attributes["dot_dimension_numbers"] = DotDims(*batching, *pair())

    def print_dims(self, printer: Printer) -> str:
        lhs_batching, rhs_batching, lhs, rhs = map(list, self.dims)
        batching = f"batching_dims = {lhs_batching} x {rhs_batching}, " if lhs_batching else ""
        return f"{batching}contracting_dims = {lhs} x {rhs}"
