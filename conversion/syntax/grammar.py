"""Types and affine maps from their text, through lark. Each distinct text is parsed once."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import cache_from_source
from typing import Any, NamedTuple

import attrs
from lark import Lark, Transformer, UnexpectedInput, v_args

from conversion.ir.affine import AffineExpr, AffineMap, as_expr, dim, symbol
from conversion.syntax.plain_types import scalar_type, shape_of
from typeconv import (
    DYNAMIC,
    F64,
    INDEX,
    ComplexType,
    FloatType,
    IntegerType,
    MemRefType,
    OpaqueType,
    QuantizedType,
    Shape,
    ShapedType,
    SubChannelType,
    TensorType,
    TupleType,
    Type,
    UnrankedTensorType,
    VectorType,
)
from typeconv.caching import recent

MAX_OPERATORS = 128

_Deferred = Callable[[Mapping[str, AffineExpr]], AffineExpr]  # an expression, given its variables


def parse_affine_map(text: str) -> AffineMap:
    if len(text) > MAX_OPERATORS and any(
        len(re.findall(r"[-+*]|mod|div", result)) > MAX_OPERATORS for result in text.split(",")
    ):
        raise ValueError(f"an affine expression is past the limit of {MAX_OPERATORS} operators")
    affine_map: AffineMap = parse(text, "affine_map")
    return affine_map


@recent
def parse(text: str, start: str) -> Any:
    try:
        return _parser().parse(text, start)
    except UnexpectedInput as error:
        rest = text[error.pos_in_stream or 0 :][:30]
        raise ValueError(f"invalid {start.replace('_', ' ')} '{text[:80]}' at '{rest}'") from None


@cache
def _parser() -> Lark:
    """The lark parser. Building its tables is slow, so they are cached beside the bytecode."""
    return Lark.open(
        "builtin.lark",
        rel_to=__file__,
        parser="lalr",
        start=["type", "affine_map"],
        transformer=_Build(),
        cache=f"{cache_from_source(__file__)}.lark",
    )


def _element(type: Type) -> Type:
    if isinstance(type, ShapedType | UnrankedTensorType | TupleType):
        raise ValueError(f"{type} cannot be an element type")
    return type


def _present(items: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(item for item in items if item is not None)


class _Grid(NamedTuple):
    shape: Shape
    pairs: tuple[tuple[float, int], ...]


@v_args(inline=True)
class _Build(Transformer[Any, Any]):
    def scalar(self, name: str) -> Type:
        return scalar_type(name)

    def opaque(self, text: str) -> Type:
        return OpaqueType(str(text))

    def complex(self, part: Type) -> Type:
        if not isinstance(part, FloatType):
            raise ValueError(f"the parts of a complex number must be floats, not {part}")
        return ComplexType(part)

    def tensor(self, sizes: str | None, element: Type, encoding: str | None) -> Type:
        return TensorType(shape_of(sizes), _element(element), encoding and encoding.strip())

    def unranked(self, element: Type) -> Type:
        return UnrankedTensorType(_element(element))

    def vector(self, sizes: str | None, element: Type) -> Type:
        return VectorType(shape_of(sizes), _element(element))

    def memref(
        self, sizes: str | None, element: Type, layout: tuple[Shape, int] | None, space: str | None
    ) -> Type:
        strides, offset = layout or (None, 0)
        space = None if space in (None, "0") else str(space)
        type = MemRefType(shape_of(sizes), _element(element), strides, offset, space)
        if len(type.strides) != type.rank:
            raise ValueError(f"{type} needs one stride for each dimension")
        return type

    def number(self, digits: str, type: str | None) -> str:
        return str(digits) if type in (None, "i64") else f"{digits} : {type}"

    def tuple_of(self, *members: Type) -> Type:
        return TupleType(_present(members))

    def quantized(
        self,
        storage_name: str,
        bounds: tuple[int, int] | None,
        expressed: Type,
        axis: str | None,
        pairs: tuple[tuple[float, int], ...],
    ) -> QuantizedType:
        storage = self.scalar(re.sub(r"^ui?", "ui", storage_name.removeprefix("s")))
        is_integer = isinstance(storage, IntegerType) and storage is not INDEX
        if not is_integer or not isinstance(expressed, FloatType):
            raise ValueError("a quantized type stores integers and expresses floats")
        assert isinstance(storage, IntegerType)
        low, high = bounds or (storage.min, storage.max)
        if not storage.min <= low < high <= storage.max:
            raise ValueError(f"the range {low}:{high} does not fit the storage type {storage}")
        if axis is None and len(pairs) > 1:
            raise ValueError("a quantized type with several scales needs an axis")
        scales, zero_points = zip(*pairs, strict=True)
        channel_axis = None if axis is None else int(axis)
        return QuantizedType(storage, expressed, scales, zero_points, low, high, channel_axis)

    def sub_channel(
        self,
        storage: str,
        bounds: tuple[int, int] | None,
        expressed: Type,
        blocks: tuple[tuple[int, int], ...],
        grid: _Grid,
    ) -> Type:
        sizes = dict(blocks)
        if len(sizes) < len(blocks) or not all(x < len(grid.shape) and n for x, n in blocks):
            raise ValueError("a sub-channel type needs distinct axes, and positive block sizes")
        if any(count > 1 and axis not in sizes for axis, count in enumerate(grid.shape)):
            raise ValueError("a sub-channel type has several scales only along its quantized axes")
        flat = self.quantized(storage, bounds, expressed, str(min(sizes, default=0)), grid.pairs)
        return SubChannelType(**attrs.asdict(flat, recurse=False), blocks=blocks, grid=grid.shape)

    def grid(self, *items: Any) -> _Grid:
        if not isinstance(items[0], _Grid):
            return _Grid((len(items),), items)
        if len({item.shape for item in items}) > 1:
            raise ValueError("the lists of scales differ in length")
        return _Grid((len(items), *items[0].shape), tuple(x for item in items for x in item.pairs))

    def layout(self, strides: Shape, offset: int | None) -> tuple[Shape, int]:
        return strides, offset or 0

    def size(self, number: str | None = None) -> int:
        return DYNAMIC if number is None else int(number)

    def range(self, low: str, high: str) -> tuple[int, int]:
        return int(low), int(high)

    def scale(self, text: str, zero_point: str | None) -> tuple[float, int]:
        scale = F64.format.decode(int(text, 16)) if text.startswith("0x") else float(text)
        if not 0 < scale < math.inf:
            raise ValueError(f"a quantization scale must be positive and finite, not {text}")
        return scale, int(zero_point or 0)

    def names(self, *items: Any) -> tuple[Any, ...]:
        return _present(items)

    strides = scales = blocks = names

    def affine_map(
        self, dims: tuple[str, ...], symbols: tuple[str, ...] | None, *results: _Deferred
    ) -> AffineMap:
        symbols = symbols or ()
        variables = {name: dim(i) for i, name in enumerate(dims)}
        variables |= {name: symbol(i) for i, name in enumerate(symbols)}
        if len(variables) != len(dims) + len(symbols):
            raise ValueError("redefinition of an identifier in an affine map")
        try:
            expressions = tuple(result(variables) for result in _present(results))
        except KeyError as error:
            raise ValueError(f"use of undeclared identifier '{error.args[0]}'") from None
        return AffineMap(len(dims), expressions, len(symbols))

    def binary(self, lhs: _Deferred, operator: str, rhs: _Deferred) -> _Deferred:
        if operator in "+-":
            sign = 1 if operator == "+" else -1
            return lambda variables: lhs(variables) + rhs(variables) * sign
        return lambda variables: lhs(variables).combine(str(operator), rhs(variables))

    def negative(self, operand: _Deferred) -> _Deferred:
        return lambda variables: -operand(variables)

    def literal(self, digits: str) -> _Deferred:
        return lambda _: as_expr(int(digits))

    def variable(self, name: str) -> _Deferred:
        return lambda variables: variables[name]
