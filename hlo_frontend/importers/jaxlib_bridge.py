"""Turns binary and HLO forms into MLIR text. All of our calls of jaxlib's private API are here.

jaxlib can kill its process on a damaged file, so a file is read only in a child.
"""

import re
from codecs import BOM_UTF8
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
from hlo_frontend.importers.exports import read_export
from hlo_frontend.importers.forms import (
    BYTECODE_MAGIC,
    ExportInfo,
    Form,
    form_of,
    producer_of,
    with_header,
)
from hlo_frontend.importers.hlo import (
    device_counts,
    module_proto_in,
    refuse_elided_constants,
    with_signless_storage,
)

_JAXLIB = f"jaxlib {jaxlib.version.__version__}"
_FAILURES = ir.MLIRError, ValueError, RuntimeError
_OWN_PROPERTIES_SINCE = 5  # from this version of bytecode on, ops encode their own properties
_LARGE_BYTES = 1 << 23
_HAS_BUFFER = re.compile(r"tensor<(?:\d+x)+(?:f|u?i)(?:8|16|32|64)>")  # in MLIR's Python bindings
_MESH_GROUPS = "replica_groups=mesh"
_GROUPED_OPCODES = b"all-gather", b"all-reduce", b"all-to-all", b"reduce-scatter", b"collective-"
_NEWER_HLO_SYNTAX = re.compile(rb"%[\w.-]+#\d")
_UNKNOWN_DIALECT = re.compile(
    r"dialect ['`](\w+)' (?:is unknown|not found|does not implement)", re.I
)
_EMPTY_LITERAL = re.compile(r"LiteralProto repeated field, has 0|proto\.\w+\(\)\.size\(\)")
_BROKEN_ENCODING = re.compile(  # as MLIR's and protobuf's readers say it
    r"when only|end of the bytecode|null-terminated"
    r"|section|invalid \w+ index|Failed to deserialize Hlo"
)


def write_as_text(form: Form, source: Path, destination: Path) -> ExportInfo:
    """Converts the file `source` to MLIR text in `destination`.

    It works on files so that no process holds extra copies of the weights.
    """
    context, info = _context(), ExportInfo()
    data = source.read_bytes()
    if form is Form.EXPORT:
        data, info = read_export(data)
    try:
        module = _read(form, data, context)
    except _FAILURES as failure:
        raise _explain(form, data, failure) from None
    if form is Form.HLO_TEXT:
        for key, count in device_counts(data.decode("utf-8-sig")).items():
            module.operation.attributes[key] = ir.Attribute.parse(f"{count} : i32", context)
    is_large = len(data) >= _LARGE_BYTES
    del data
    large = _set_aside_large_constants(module) if is_large else {}
    module.operation.print(file=str(destination), enable_debug_info=True)
    with destination.open("a") as file:
        for name, contents in large.items():
            file.write(f'{{-# dialect_resources: {{builtin: {{{name}: "0x01000000')
            file.writelines(hexadecimal(contents))
            file.write('"}} #-}\n')
    return info


def program_as_text(data: bytes, is_hlo: bool) -> str:
    """The MLIR text of an artifact or an HLO proto that jaxlib has just handed to the device."""
    module = _read(Form.HLO_PROTO if is_hlo else Form.ARTIFACT, data, _context())
    return str(module.operation.get_asm(enable_debug_info=True))


def stablehlo_version() -> list[int]:
    return [int(number) for number in stablehlo.get_current_version().split(".")]


def _set_aside_large_constants(module: Any) -> dict[str, memoryview]:
    """Replaces each large constant by a resource, and gives the contents by name.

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
    """Propagates the entry's static shapes through a module, for the oracle."""
    refined: bytes = _jax.mlir.refine_polymorphic_shapes(
        text.encode(), enable_shape_assertions=True, validate_static_shapes=True
    )
    return refined


def compile_with_callbacks(text: str | bytes, device: Any, options: Any, callbacks: Any) -> Any:
    """Compiles a module for the oracle. jaxlib takes callbacks only with a parsed module."""
    module, devices = ir.Module.parse(text, _context()), _jax.DeviceList((device,))
    return device.client.compile_and_load(module, devices, options, list(callbacks))


def bind_lapack() -> None:
    """Registers jaxlib's LAPACK kernels for the oracle, as tracing any one of them would."""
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
        text = with_header(data).decode()
        refuse_elided_constants(text)
        data = _proto_of(text)
    elif form is Form.HLO_PROTO and (spelled := _text_if_mesh_groups(module_proto_in(data))):
        data = _proto_of(spelled)
    if form in (Form.HLO_TEXT, Form.HLO_PROTO):
        data = _jax.mlir.hlo_to_stablehlo(with_signless_storage(module_proto_in(data)))
    if form is Form.VHLO_TEXT:
        data = data.removeprefix(BOM_UTF8)
    elif form_of(data[:64]) is not Form.ARTIFACT:
        module = _parse(data, context)
        # Artifacts of early 2023 name MLIR as their producer, so only their ops give them away.
        if not any(op.operation.name.startswith("vhlo.") for op in module.body):
            return module
    try:
        return stablehlo.deserialize_portable_artifact(context, data)
    except ValueError:
        _parse(data, context)  # unlike that call, this one says what is wrong
        raise


def _proto_of(text: str) -> bytes:
    if _MESH_GROUPS in text:
        from hlo_frontend.importers.replica_groups import with_listed_groups  # few files need it

        text = with_listed_groups(text)
    proto: bytes = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    return proto


def _text_if_mesh_groups(proto: bytes) -> str | None:
    """The proto as HLO text, if its replica groups name mesh axes and so need rewriting."""
    if not any(opcode in proto for opcode in _GROUPED_OPCODES):
        return None
    module, options = _hlo.HloModule.from_serialized_hlo_module_proto(proto), _hlo.HloPrintOptions()
    if _MESH_GROUPS not in module.to_string(options):
        return None
    options.print_large_constants = True
    return str(module.to_string(options))


def _parse(data: bytes, context: Any) -> Any:
    """Parses MLIR.

    Ops of a dialect that jaxlib lacks are allowed, unless they have a bytecode encoding of their
    own.
    """
    if b"\0quant\0" in data:  # among the strings of the bytecode
        _load_quant(context)
    try:
        return ir.Module.parse(data, context)
    except ir.MLIRError as failure:
        if not _UNKNOWN_DIALECT.search(str(failure)):
            raise
        context.allow_unregistered_dialects = True
        try:
            module = ir.Module.parse(data, context)
        except ir.MLIRError:
            raise failure from None
        version = data[len(BYTECODE_MAGIC)] >> 1 if data.startswith(BYTECODE_MAGIC) else 0
        if version >= _OWN_PROPERTIES_SINCE and _has_unknown_ops(module):
            raise  # their properties would be misread
        return module


def _has_unknown_ops(module: Any) -> bool:
    names = set()

    def visit(op: Any) -> Any:
        names.add(op.name)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return not all(map(module.context.is_registered_operation, names))


def _load_quant(context: Any) -> None:
    """Loads the `quant` dialect by reading a tiny artifact, as jaxlib has no call for it."""
    text = "func.func @main(%x: tensor<!quant.uniform<i8:f32, 1.0>>) { return }"
    artifact = stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())
    stablehlo.deserialize_portable_artifact(context, artifact)


def _explain(form: Form, data: bytes, failure: Exception) -> Error:
    lines = [line.strip()[:300] for line in str(failure).splitlines()]
    details = [f"jaxlib says: {' '.join(lines[:3])}"]
    if lacking := _UNKNOWN_DIALECT.search(str(failure)):
        details.append("save it as MLIR text, with the tool that wrote it")
        return Error(f"uses the dialect '{lacking[1]}', which {_JAXLIB} lacks", notes=details)
    if form is Form.HLO_PROTO and _EMPTY_LITERAL.search(str(failure)):
        note = (
            "TensorFlow leaves them out at the stage optimized_hlo_proto_serialized; "
            "save the stage optimized_hlo_serialized or stablehlo instead"
        )
        return Error("has constants that are elided, so their values are not in it", notes=[note])
    if _is_newer_than_jaxlib(data, str(failure)):
        details.append("upgrade jax and jaxlib to the version that wrote it, or a later one")
        return Error(f"is too new for the installed {_JAXLIB}", notes=details)
    is_text = form in (Form.HLO_TEXT, Form.VHLO_TEXT)
    if not is_text and _BROKEN_ENCODING.search(str(failure)):
        return Error(f"is damaged or cut short: {_JAXLIB} cannot read it", notes=details)
    return Error(f"is refused by {_JAXLIB}", notes=details)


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
