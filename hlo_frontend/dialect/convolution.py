"""Convolution, with its padding as an attribute or as an operand."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from conversion.emit import Dim, equal
from conversion.ir import Attribute, OpaqueAttr, attribute, operand
from conversion.ir.attribute_kinds import (
    BOOL_LIST,
    INT,
    INT_LIST,
    AttributeReader,
    AttributeWriter,
    Kind,
)
from conversion.syntax.cursor import token
from hlo_frontend.dialect.attribute_kinds import PAIRS, PRECISIONS, Struct
from hlo_frontend.dialect.base import INTEGER, kind_of
from hlo_frontend.dialect.contraction import check_quantized_product
from hlo_frontend.dialect.precision import check_precision_config
from hlo_frontend.dialect.sizes import Sizes
from hlo_frontend.dialect.windows import Sliding, Window, windows_of
from typeconv import FloatType, QuantizedType, TensorType, Type

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer

_LAYOUTS = r"\[([\w\s,]*)\]\s*x\s*\[([\w\s,]*)\]\s*->\s*\[([\w\s,]*)\]"
_LETTERS = "bf", "io", "bf"


class ConvDims(NamedTuple):
    input_batch: int = 0
    input_feature: int = 0
    input_spatial: tuple[int, ...] = ()
    kernel_input_feature: int = 0
    kernel_output_feature: int = 0
    kernel_spatial: tuple[int, ...] = ()
    output_batch: int = 0
    output_feature: int = 0
    output_spatial: tuple[int, ...] = ()

    @property
    def layouts(self) -> list[tuple[int, ...]]:
        """For the input, the kernel and the output: the two other axes, then the spatial ones."""
        fields: Any = self
        return [(*fields[i : i + 2], *fields[i + 2]) for i in (0, 3, 6)]


class _Layouts(Kind[ConvDims]):
    """`[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`, or each field by its name."""

    description = "dimension numbers such as [b, 0, f]x[0, i, o]->[b, 0, f]"
    _by_name = Struct(
        "#stablehlo.conv",
        ConvDims,
        " ".join(f"{x}_dimension{'s' * x.endswith('spatial')}" for x in ConvDims._fields),
    )
    keys = _by_name.keys

    def decode(self, attribute: Attribute) -> ConvDims:
        if not isinstance(attribute, OpaqueAttr):
            return self._by_name.decode(attribute)
        body = (attribute.body or "").strip()
        if not (layouts := re.fullmatch(_LAYOUTS, body)):
            return self._by_name.decode(OpaqueAttr(attribute.name, body.removeprefix("raw")))
        fields: list[Any] = []
        for layout, letters in zip(layouts.groups(), _LETTERS, strict=True):
            labels = [label.strip() for label in layout.split(",")]
            wanted = [*letters, *map(str, range(len(labels) - 2))]
            if sorted(labels) != sorted(wanted):
                raise self.mismatch()
            first, second, *spatial = map(labels.index, wanted)
            fields += first, second, tuple(spatial)
        return ConvDims(*fields)

    def encode(self, value: ConvDims) -> Attribute:
        return OpaqueAttr("#stablehlo.conv", self._spell(value))

    def parse(self, parser: AttributeReader) -> ConvDims:
        return self.decode(OpaqueAttr("", parser.need(token(_LAYOUTS), self.description)))

    def print(self, value: ConvDims, printer: AttributeWriter) -> str:
        return self._spell(value)

    def _spell(self, dims: ConvDims) -> str:
        def spell(axes: Sequence[int], letters: str) -> str:
            labels = zip(axes, [*letters, *map(str, range(len(axes) - 2))], strict=True)
            return f"[{', '.join(label for _, label in sorted(labels))}]"

        return "{}x{}->{}".format(*map(spell, dims.layouts, _LETTERS))


class AnyConvolution(Sliding):
    lhs = operand(TensorType)
    rhs = operand(TensorType)
    dims = attribute(_Layouts(), "dimension_numbers")
    lhs_dilation = attribute(INT_LIST, default=())
    rhs_dilation = attribute(INT_LIST, default=())
    reversal = attribute(BOOL_LIST, "window_reversal", default=())
    feature_groups = attribute(INT, "feature_group_count")
    batch_groups = attribute(INT, "batch_group_count")
    precision = attribute(PRECISIONS, "precision_config", default=())
    takes_per_axis = True
    takes_sub_channel = True

    def verify(self) -> None:
        super().verify()
        check_precision_config(self, self.precision, "C24")

    def windows(self, kernel: Sequence[Dim], padding: Sequence[Sequence[Dim]]) -> list[Window]:
        sizes = [kernel[axis] for axis in self.dims.kernel_spatial]
        return windows_of(sizes, self.strides, padding, self.lhs_dilation, self.rhs_dilation)

    def infer_with(self, sizes: Sizes, padding: Sequence[Sequence[Dim]]) -> Type:
        lhs, rhs, dims, spatial = self.lhs.type, self.rhs.type, self.dims, self.lhs.type.rank - 2
        self.check(lhs.rank == rhs.rank, f"needs operands of one rank, not {lhs} and {rhs}", "C1")
        self.check_steps("strides", self.strides, spatial, "C2, C3")
        self.check_steps("lhs dilations", self.lhs_dilation, spatial, "C5, C6")
        self.check_steps("rhs dilations", self.rhs_dilation, spatial, "C7, C8")
        for axes, spec in zip(dims.layouts, ("C12, C13", "C17, C18", "C19, C20"), strict=True):
            self.check_count("dimension numbers", axes, lhs.rank, spec)
            self.check_axes("dimension numbers", axes, lhs.rank, spec)
        self.check_count("pairs of padding", padding or dims.input_spatial, spatial, "C4")
        self.check_count("reversal flags", self.reversal or dims.input_spatial, spatial, "C9")
        check_quantized_product(self, [dims.kernel_output_feature], [dims.output_feature])
        self._check_element_types()

        image, kernel = sizes.shape(self.lhs), sizes.shape(self.rhs)
        self._check_groups(sizes, image, kernel)
        ordered = [
            image[dims.input_batch] // self.batch_groups,
            kernel[dims.kernel_output_feature],
            *map(
                Window.count, self.windows(kernel, padding), (image[i] for i in dims.input_spatial)
            ),
        ]
        shape = [ordered[dims.layouts[2].index(axis)] for axis in range(lhs.rank)]
        return sizes.tensor(shape, self.result.type.element)

    def _check_element_types(self) -> None:
        """Requires operands of one element type.

        Two 8-bit float formats may mix, as they do in exports for accelerators, and `rhs` may be
        quantized.
        """
        lhs, rhs = self.lhs.type.element, self.rhs.type.element
        are_fp8 = all(isinstance(x, FloatType) and x.width == 8 for x in (lhs, rhs))
        if not (lhs is rhs or are_fp8 or isinstance(rhs, QuantizedType)):
            raise self.error(f"needs operands of one element type, not {lhs} and {rhs}", "C27")

    def _check_groups(self, sizes: Sizes, image: Sequence[Dim], kernel: Sequence[Dim]) -> None:
        dims, counts = self.dims, (self.feature_groups, self.batch_groups)
        self.check(min(counts) == 1, "needs positive group counts, one of them 1", "C21-C23")
        features = image[dims.input_feature]
        for what, size, groups, spec in (
            ("batches", image[dims.input_batch], self.batch_groups, "C10"),
            ("input features", features, self.feature_groups, "C11"),
            ("output features", kernel[dims.kernel_output_feature], max(counts), "C15, C16"),
        ):
            problem = f"cannot split {size if isinstance(size, int) else 'its'} {what}"
            sizes.require(equal(size % groups, 0), f"{problem} into {groups} groups", spec)
        sizes.require(
            equal(features, kernel[dims.kernel_input_feature] * self.feature_groups),
            f"has input features in {self.lhs.type} that do not fit the kernel {self.rhs.type}",
            "C14",
        )


_WINDOW_KEYS = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}


class Convolution(AnyConvolution, name="stablehlo.convolution"):
    padding = attribute(PAIRS, default=())
    syntax = "($lhs, $rhs) dim_numbers = $dims, window = $window$attrs : $signature"
    shows = tuple(_WINDOW_KEYS.values())

    def infer(self, sizes: Sizes) -> Type:
        return self.infer_with(sizes, self.padding)

    @classmethod
    def parse_window(cls, parser: Parser, draft: Draft) -> None:
        start = parser.position
        for word, entry in parser.dictionary().items():
            if word not in _WINDOW_KEYS:
                raise parser.error(f"a window has {', '.join(_WINDOW_KEYS)}, but no {word}", start)
            key = _WINDOW_KEYS[word]
            try:
                draft.attributes[key] = cls.schema.by_key[key].kind.decode(entry)
            except ValueError as error:
                raise parser.error(f"'{word}' {error}", start) from None

    def print_window(self, printer: Printer) -> str:
        def spell(entry: Any) -> str:
            return f"[{', '.join(map(spell, entry))}]" if isinstance(entry, tuple) else str(entry)

        shown = ((word, self.attributes.get(key)) for word, key in _WINDOW_KEYS.items())
        return f"{{{', '.join(f'{word} = {spell(entry)}' for word, entry in shown if entry)}}}"


class DynamicConvolution(AnyConvolution, name="stablehlo.dynamic_conv"):
    padding = operand(TensorType)
    fixed_padding = attribute(PAIRS, "padding", default=())  # MHLO has both
    verified_by_form = False

    def infer(self, sizes: Sizes) -> Type:
        spatial, padding = self.lhs.type.rank - 2, self.padding.type
        if padding.shape != (spatial, 2) or not kind_of(padding.element) & INTEGER:
            raise self.error(f"needs {spatial} pairs of integers as padding, not {padding}", "C4")
        edges = sizes.entries(self.padding)
        if any(fixed := [edge for pair in self.fixed_padding for edge in pair]):
            sizes.same(edges, fixed, "has a padding attribute that is not its padding operand")
        return self.infer_with(sizes, list(zip(edges[::2], edges[1::2], strict=True)))
