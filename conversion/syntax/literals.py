"""Names, numbers and dense tensors, to and from their MLIR spelling."""

from __future__ import annotations

import math
import re

from conversion.diagnostics.strings import quote
from conversion.ir.attributes import DenseElements, ScalarAttr
from typeconv import I1, ComplexType, FloatType, IntegerType, QuantizedType, ShapedType, Type

_LONGEST_LIST = 100  # as in MLIR, larger tensors are printed as hexadecimal
_IDENTIFIER = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)
_ATOM = r"[^\s,\[\]()]++"
_ELEMENT = re.compile(rf"\(\s*{_ATOM}\s*,\s*{_ATOM}\s*\)|{_ATOM}")


def spell_identifier(name: str) -> str:
    return name if _IDENTIFIER.fullmatch(name) else quote(name)


def read_element(text: str, element: Type) -> int:
    """The bits of a literal. Raises ValueError if it is no value of `element`."""
    if isinstance(element, QuantizedType):
        element = element.storage
    try:
        if isinstance(element, ComplexType) and text.startswith("("):
            real, imag = (read_element(x.strip(), element.part) for x in text[1:-1].split(","))
            return real | imag << element.part.width
        if isinstance(element, FloatType) and not text.startswith("0x"):
            return element.format.encode(float(text))
        if element is I1 and text in ("true", "false"):
            return int(text == "true")
        if isinstance(element, FloatType | IntegerType):
            number = int(text, 16 if "0x" in text else 10)
            is_unsigned = isinstance(element, IntegerType) and element.is_unsigned
            lowest = 0 if is_unsigned and element is not I1 else -(1 << element.width - 1)
            if lowest <= number < 1 << element.width:
                return number % (1 << element.width)
    except ValueError:
        pass
    raise ValueError(f"'{text[:40]}' is not a value of type {element}")


def spell_element(scalar: ScalarAttr) -> str:
    element, value = scalar.type, scalar.value
    if isinstance(element, ComplexType):
        imag, real = divmod(scalar.bits, 1 << element.part.width)
        return f"({','.join(spell_element(ScalarAttr(x, element.part)) for x in (real, imag))})"
    if isinstance(element, FloatType):
        if math.isfinite(value.real):
            return element.format.spell(value.real)
        return f"0x{scalar.bits:0{element.width // 4}X}"
    return str(bool(value)).lower() if element is I1 else str(value)


def check_dense_type(type: Type) -> None:
    numeric = IntegerType | FloatType | ComplexType | QuantizedType
    if not (isinstance(type, ShapedType) and type.is_static and isinstance(type.element, numeric)):
        raise ValueError(f"dense elements need a static shape and numeric elements, not {type}")


def count_literals(text: str) -> int:
    return len(_ELEMENT.findall(text))


def read_dense_list(text: str, type: Type) -> DenseElements:
    """Reads the contents of `dense<...>`: nested lists, or one element for a splat."""
    literals = _ELEMENT.findall(text)
    nesting = re.sub(r"\s+", "", _ELEMENT.sub("e", text))
    is_empty = type.size == 0 and not literals
    is_whole = len(literals) == type.size > 0 and nesting == _nest(["e"] * type.size, type, ",")
    if not (is_empty or is_whole or nesting == "e"):
        raise ValueError(f"the {len(literals)} listed elements do not have the shape of {type}")
    bits = {literal: read_element(literal, type.element) for literal in set(literals)}
    return DenseElements.from_bits(type, map(bits.__getitem__, literals))


def read_dense_bytes(data: bytes, type: Type) -> DenseElements:
    if type.element is I1:
        # MLIR 22 packs booleans eight to a byte; later versions give each a byte.
        if len(data) == (type.size + 7) // 8 != type.size and data not in (b"\x00", b"\xff"):
            data = bytes(data[i // 8] >> i % 8 & 1 for i in range(type.size))
        data = data.translate(b"\x00" + b"\x01" * 255)
    if len(data) not in (type.element_bytes, type.size * type.element_bytes):
        raise ValueError(f"{len(data)} bytes of data do not fill {type}")
    return DenseElements.from_bytes(type, data)


def spell_dense(dense: DenseElements) -> str:
    type = dense.type
    if type.size == 0:
        body = ""
    elif dense.is_splat:
        body = spell_element(dense.scalar())
    elif type.size > _LONGEST_LIST and type.width >= 8:
        body = f'"0x{dense.data.hex().upper()}"'
    else:
        body = _nest([spell_element(dense.scalar(i)) for i in range(type.size)], type, ", ")
    return f"dense<{body}> : {type}"


def _nest(items: list[str], type: Type, comma: str) -> str:
    for size in reversed(type.shape):
        items = [f"[{comma.join(items[i : i + size])}]" for i in range(0, len(items), size)]
    return items[0]
