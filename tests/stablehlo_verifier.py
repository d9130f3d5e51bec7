"""StableHLO's own verifier, in a module that a child process can import."""

from functools import cache

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

context = cache(mlir.make_ir_context)


def is_valid(text):
    """Only the serializer's own context knows quantized types, and only JAX's knows CHLO."""
    try:
        if "!quant" in text:
            stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())
        else:
            ir.Module.parse(text, context())
    except (ir.MLIRError, ValueError):
        return False
    return True
