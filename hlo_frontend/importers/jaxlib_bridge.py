"""Turns binary and HLO forms into MLIR text. All of our calls of jaxlib's private API are here.

jaxlib can kill its process on a damaged file, so this module is imported only in a child.
"""

import re
from pathlib import Path
from typing import Any

import jaxlib.version
import numpy as np
from jaxlib import _hlo, _jax, lapack
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo

from conversion.ir import Error
from conversion.syntax.blobs import hexadecimal
from hlo_frontend.importers.exports import Convention, read_export
from hlo_frontend.importers.forms import BYTECODE_MAGIC, Form, form_of, producer_of
from hlo_frontend.importers.hlo import module_proto_in, refuse_elided_constants

_JAXLIB = f"jaxlib {jaxlib.version.__version__}"
_FAILURES = ir.MLIRError, ValueError, RuntimeError
_LARGE_BYTES = 1 << 23
_HAS_BUFFER = re.compile(r"tensor<(?:\d+x)+(?:f|u?i)(?:8|16|32|64)>")  # in MLIR's Python bindings
_NEWER_HLO_SYNTAX = re.compile(rb"%[\w.-]+#\d")


def write_as_text(form: Form, source: Path, destination: Path) -> Convention:
    """Files, not bytes, go in and out, so that no process holds more copies of the weights."""
    context, convention = _context(), Convention()
    data = source.read_bytes()
    if form is Form.EXPORT:
        data, convention = read_export(data)
    try:
        module = _read(form, data, context)
    except _FAILURES as failure:
        raise _explain(data, failure) from None
    is_large = len(data) >= _LARGE_BYTES
    del data
    large = _set_aside_large_constants(module) if is_large else {}
    module.operation.print(file=str(destination), enable_debug_info=True)
    with destination.open("a") as file:
        for name, contents in large.items():
            file.write(f'{{-# dialect_resources: {{builtin: {{{name}: "0x01000000')
            file.writelines(hexadecimal(contents))
            file.write('"}} #-}\n')
    return convention


def _set_aside_large_constants(module: Any) -> dict[str, memoryview]:
    """MLIR builds all the digits of a constant before it prints any, so we print the large ones.

    Each becomes a resource, whose contents we then define again.
    """
    large: dict[str, memoryview] = {}

    def visit(op: Any) -> Any:
        if op.name.endswith("hlo.constant") and _HAS_BUFFER.fullmatch(str(op.results[0].type)):
            value = op.attributes["value"]
            is_whole = isinstance(value, ir.DenseElementsAttr) and not value.is_splat
            if is_whole and (contents := memoryview(value)).nbytes >= _LARGE_BYTES:
                name = f"large_constant_{len(large)}"
                stand_in = ir.DenseResourceElementsAttr.get_from_buffer
                op.attributes["value"] = stand_in(b"\0", name, value.type, context=op.context)
                large[name] = contents.cast("B")
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return large


def refine_shapes(text: str) -> bytes:
    """For the oracle: a module whose entry has static shapes, made static throughout."""
    refined: bytes = _jax.mlir.refine_polymorphic_shapes(
        text.encode(), enable_shape_assertions=True, validate_static_shapes=True
    )
    return refined


def bind_lapack() -> None:
    """For the oracle, which has not traced the routines that it calls. One binds them all."""
    lapack.prepare_lapack_call("getrf", np.float32)


def _context() -> Any:
    registry, context = ir.DialectRegistry(), ir.Context()
    _jax_mlir_ext.register_dialects(registry)
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    context.enable_multithreading(False)
    for dialect in (stablehlo, chlo, sdy):
        dialect.register_dialect(context)
    mhlo.register_mhlo_dialect(context)
    return context


def _read(form: Form, data: bytes, context: Any) -> Any:
    if form is Form.HLO_TEXT:
        text = data.decode("utf-8-sig")
        refuse_elided_constants(text)
        data = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    if form in (Form.HLO_TEXT, Form.HLO_PROTO):
        data = _jax.mlir.hlo_to_stablehlo(module_proto_in(data))
    if form_of(data[:64]) is not Form.ARTIFACT:
        module = ir.Module.parse(data, context)
        # Artifacts of early 2023 name MLIR as their producer, so only their ops give them away.
        if not any(op.operation.name.startswith("vhlo.") for op in module.body):
            return module
    return stablehlo.deserialize_portable_artifact(context, data)


def _explain(data: bytes, failure: Exception) -> Error:
    lines = [line.strip()[:300] for line in str(failure).splitlines()]
    details = [f"jaxlib says: {' '.join(lines[:3])}"]
    if _is_newer_than_jaxlib(data, str(failure)):
        details.append("upgrade jax and jaxlib to the version that wrote it, or a later one")
        return Error(f"is too new for the installed {_JAXLIB}", notes=details)
    return Error(f"is damaged or cut short: {_JAXLIB} cannot read it", notes=details)


def _is_newer_than_jaxlib(data: bytes, message: str) -> bool:
    def version(text: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", text)]

    if not data.startswith(BYTECODE_MAGIC):
        return _NEWER_HLO_SYNTAX.search(data) is not None and "#" in message
    producer = producer_of(data)
    if producer.startswith("StableHLO"):
        is_cut_short = "when only" in message
        return not is_cut_short and version(producer) > version(stablehlo.get_current_version())
    return "newer" in message
