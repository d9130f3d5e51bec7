"""Attributes and types of dialects that a target does not have, which its parser would refuse."""

import re
from functools import cache

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir import Attribute, DictAttr, OpaqueAttr, Operation, Region
from conversion.ir.attributes import GIVEN_NAME
from conversion.rewrite.passes import register_pass
from typeconv import Type
from typeconv.caching import recent

_OF_BOTH = "affine|arith|bufferization|builtin|complex|gpu|linalg|llvm|quant|spirv|vector"
_OF_MLIR = f"{_OF_BOTH}|dlti|nvvm|rocdl|sparse_tensor|tosa"
_OF_IREE = rf"{_OF_BOTH}|flow|hal|iree_\w+|stream|util"
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


@register_pass("quote-foreign-attributes")
def quote_foreign_attributes(module: Module, *, for_iree: bool = False) -> None:
    """Turns each attribute of a dialect that stock MLIR, or IREE, lacks into a string."""
    quote_attributes_except(module, _OF_IREE if for_iree else _OF_MLIR)


def quote_attributes_except(module: Module, known: str) -> None:
    """Turns attributes into strings, unless their dialect matches the regex `known`."""

    @cache
    def has_extras(shared: Region) -> bool:
        return any(map(_undeclared_keys, shared.skim()))

    module.attributes = {
        key: x for key, x in module.attributes.items() if "." in key or key in module.schema.by_key
    }
    for outer in module.skim():
        for region in outer.stored_regions:
            if region.shared and has_extras(region):
                for op in outer.walk():
                    _quote_extras(op, known)
        if not outer.attributes.keys() <= outer.schema.by_key.keys():
            _quote_extras(outer, known)
        if isinstance(outer, Func):
            _quote_signature(outer, known)


def _quote_extras(op: Operation, known: str) -> None:
    for key in _undeclared_keys(op):
        op.set_attribute(key, _quoted(op.attributes[key], known))


def _undeclared_keys(op: Operation) -> set[str]:
    return op.attributes.keys() - op.schema.by_key.keys()


def _quote_signature(function: Func, known: str) -> None:
    for type in dict.fromkeys((*function.type.inputs, *function.type.results)):
        if _is_foreign(type, known):
            raise function.error(
                f"has the type {type}, which the target does not know; "
                "allow unregistered dialects to keep it"
            )
    for key in {"arg_attrs", "res_attrs"} & function.attributes.keys():
        entries = (entry for each in function.attributes[key] for entry in each.entries)
        if not all("." in name and isinstance(value, str) for name, value in entries):
            prefixed = tuple(map(_with_prefixed_names, function.attributes[key]))
            function.set_attribute(key, _quoted(prefixed, known))


def _with_prefixed_names(attributes: DictAttr) -> DictAttr:
    """Drops attributes with no dialect prefix, which MLIR demands on arguments and results."""
    return DictAttr(tuple((k, x) for k, x in attributes.entries if "." in k or k == GIVEN_NAME))


@recent
def _is_foreign(value: Type | OpaqueAttr, known: str) -> bool:
    return re.search(rf"[#!](?!(?:{known})\b)\w", _STRING.sub("", str(value))) is not None


def _quoted(value: Attribute, known: str) -> Attribute:
    match value:
        case Type() | OpaqueAttr() if _is_foreign(value, known):
            return str(value)
        case DictAttr(entries):
            return DictAttr(tuple((key, _quoted(x, known)) for key, x in entries))
        case tuple():
            return tuple(_quoted(x, known) for x in value)
    return value
