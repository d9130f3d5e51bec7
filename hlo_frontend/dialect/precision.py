"""The attributes that say how exact a result must be: dot algorithms and result accuracies."""

from __future__ import annotations

import re
import struct
from collections.abc import Container, Sequence
from typing import NamedTuple

from conversion.ir import Attribute, OpaqueAttr, Operation
from conversion.ir.attribute_kinds import AttributeReader, Kind
from typeconv.floats import FORMATS

TF32 = "tf32"
"""f32 with 10 mantissa bits. It is a precision, and never the type of a tensor."""


class DotAlgorithm(NamedTuple):
    """The fields of `#stablehlo.dot_algorithm`, with types as their names."""

    lhs_precision_type: str
    rhs_precision_type: str
    accumulation_type: str
    lhs_component_count: int
    rhs_component_count: int
    num_primitive_operations: int
    allow_imprecise_accumulation: bool

    def __str__(self) -> str:
        return ", ".join(
            f"{key} = {str(x).lower() if isinstance(x, bool) else x}"
            for key, x in self._asdict().items()
        )


class ResultAccuracy(NamedTuple):
    """In the mode TOLERANCE, an error may be as large as the widest of the three bounds."""

    atol: float
    rtol: float
    ulps: int
    mode: str


def _fields(attribute: Attribute, name: str, keys: Container[str]) -> dict[str, str]:
    """The text of each field in `#stablehlo.name<key = text, ...>`, or in MHLO's version of it."""
    if not isinstance(attribute, OpaqueAttr) or not attribute.name.endswith(f"hlo.{name}"):
        raise ValueError(f"must be a #stablehlo.{name}<...>")
    fields: dict[str, str] = {}
    for entry in (attribute.body or "").split(","):
        key, _, text = map(str.strip, entry.partition("="))
        if key not in keys or key in fields:
            raise ValueError(f"has an unknown or repeated field '{key}'")
        fields[key] = text
    return fields


def _integer(key: str, text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,19}", text):
        raise ValueError(f"needs an integer as its {key}, not '{text}'")
    return int(text)


def _float(key: str, text: str) -> float:
    if re.fullmatch(r"0x[0-9A-Fa-f]{1,16}", text):  # how MLIR spells an infinity
        return float(struct.unpack(">d", int(text, 16).to_bytes(8))[0])
    if not re.fullmatch(r"-?[0-9]+\.[0-9]*([eE][-+]?[0-9]+)?", text):
        raise ValueError(f"needs a float as its {key}, not '{text}'")
    return float(text)


class _AlgorithmKind(Kind[DotAlgorithm]):
    def decode(self, attribute: Attribute) -> DotAlgorithm:
        keys = DotAlgorithm._fields
        fields = _fields(attribute, "dot_algorithm", keys)
        if missing := [key for key in keys if key not in fields]:
            raise ValueError(f"lacks {', '.join(missing)}")
        if (imprecise := fields[keys[-1]]) not in ("true", "false"):
            raise ValueError(f"needs true or false as its {keys[-1]}, not '{imprecise}'")
        lhs, rhs, total = (fields[key] for key in keys[:3])
        lhs_count, rhs_count, products = (_integer(key, fields[key]) for key in keys[3:6])
        return DotAlgorithm(lhs, rhs, total, lhs_count, rhs_count, products, imprecise == "true")

    def parse(self, parser: AttributeReader) -> DotAlgorithm:
        return self.decode(OpaqueAttr("#stablehlo.dot_algorithm", parser.balanced("<")))

    def encode(self, value: DotAlgorithm) -> Attribute:
        return OpaqueAttr("#stablehlo.dot_algorithm", str(value))


class _AccuracyKind(Kind[ResultAccuracy]):
    def decode(self, attribute: Attribute) -> ResultAccuracy:
        fields = _fields(attribute, "result_accuracy", ResultAccuracy._fields)
        mode = re.fullmatch(
            r"#\w+\.result_accuracy_mode<\s*(DEFAULT|HIGHEST|TOLERANCE)\s*>", fields.get("mode", "")
        )
        if mode is None:
            raise ValueError("needs one of DEFAULT, HIGHEST, TOLERANCE as its mode")
        atol, rtol = (_float(key, fields.get(key, "0.0")) for key in ("atol", "rtol"))
        return ResultAccuracy(atol, rtol, _integer("ulps", fields.get("ulps", "0")), mode[1])

    def encode(self, value: ResultAccuracy) -> Attribute:
        def spell(x: float) -> str:
            is_finite = x - x == 0
            return FORMATS["f64"].spell(x) if is_finite else f"0x{struct.pack('>d', x).hex()}"

        bounds = {"atol": value.atol, "rtol": value.rtol}
        shown = [f"{key} = {spell(x)}" for key, x in bounds.items() if x]
        shown += [f"ulps = {value.ulps}"] if value.ulps else []
        shown.append(f"mode = #stablehlo.result_accuracy_mode<{value.mode}>")
        return OpaqueAttr("#stablehlo.result_accuracy", ", ".join(shown))


class _ExtensionKind(Kind[None]):
    def decode(self, attribute: Attribute) -> None:
        raise ValueError("is not supported; scale or expand the operands before a plain dot")


DOT_ALGORITHM, RESULT_ACCURACY, DOT_EXTENSION = _AlgorithmKind(), _AccuracyKind(), _ExtensionKind()

_F8 = [name for name, format in FORMATS.items() if format.width == 8 and format.signed]
_KNOWN_ALGORITHMS = {
    *(
        DotAlgorithm(lhs, rhs, "f32", 1, 1, 1, is_imprecise)
        for lhs in _F8
        for rhs in _F8
        for is_imprecise in (False, True)
    ),
    *(
        DotAlgorithm(operand, operand, total, 1, 1, products, False)
        for operand, total, counts in (
            ("f8E4M3FN", "f32", [3, 4]),
            ("f16", "f16", [1]),
            ("f16", "f32", [1]),
            ("bf16", "bf16", [1]),
            ("bf16", "f32", [1, 3, 6, 9]),
            (TF32, "f32", [1, 3]),
            ("f32", "f32", [1]),
            ("f64", "f64", [1]),
        )
        for products in counts
    ),
    DotAlgorithm("bf16", "bf16", "f32", 3, 3, 6, False),  # how the specification spells bf16_6x
}
"""The algorithms that StableHLO accepts. The number of products implies the component counts."""


def check_precision_config(op: Operation, precisions: Sequence[str], spec: str) -> None:
    """Checks `precision_config`. As in StableHLO, missing entries are DEFAULT."""
    if len(precisions) > 2:
        raise op.error(f"has {len(precisions)} entries in precision_config, for 2 operands", spec)
    if "PACKED_NIBBLE" in precisions:
        raise op.error("has PACKED_NIBBLE in precision_config; unpack the operands to i4 instead")


def check_algorithm(op: Operation, algorithm: DotAlgorithm, precisions: Sequence[str]) -> None:
    if any(precision != "DEFAULT" for precision in precisions):
        raise op.error("has an algorithm, so its precision_config must be DEFAULT", "C21")
    for key, name in zip(DotAlgorithm._fields, algorithm[:3], strict=False):
        if name != TF32 and name not in FORMATS:
            raise op.error(f"needs a float type or tf32 as its algorithm's {key}, not '{name}'")
    counts = zip(DotAlgorithm._fields[3:6], algorithm[3:6], ("C22", "C23", "C24"), strict=True)
    for key, count, spec in counts:
        if count <= 0:
            raise op.error(f"needs a positive {key} in its algorithm, not {count}", spec)
    if algorithm not in _KNOWN_ALGORITHMS:
        raise op.error(f"has an algorithm that StableHLO does not know: {algorithm}")


def check_accuracy(op: Operation, accuracy: ResultAccuracy) -> None:
    for key, bound in zip(ResultAccuracy._fields, accuracy[:3], strict=False):
        if not bound >= 0:
            raise op.error(f"needs 0 or more as the {key} of its result_accuracy, not {bound}")
        if bound and accuracy.mode != "TOLERANCE":
            raise op.error(f"has {key} in a result_accuracy of mode {accuracy.mode}, not TOLERANCE")
