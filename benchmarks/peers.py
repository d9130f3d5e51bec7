"""One measurement in a process of its own: `peers.py NAME MODULE`."""

import sys
import time
from pathlib import Path


def legalize(text):
    """jaxlib's parser, StableHLO's linalg pass, and the printer, without importing jax."""
    from jaxlib.mlir import ir, passmanager
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mlir.dialects import chlo, stablehlo

    stablehlo.register_stablehlo_passes()
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    with ir.Context() as context:
        context.append_dialect_registry(registry)
        context.load_all_available_dialects()
        stablehlo.register_dialect(context)
        chlo.register_dialect(context)
        module = ir.Module.parse(text)
        passes = passmanager.PassManager.parse("builtin.module(stablehlo-legalize-to-linalg)")
        passes.run(module.operation)
        print(module)


def _print_time(run):
    """Both sides have imported what they need, and have run no other program."""
    import jax
    from workloads import deep_transformer

    inputs = jax.tree.leaves(deep_transformer(3)[1])
    jax.devices()
    start = time.perf_counter()
    run(inputs)
    print(time.perf_counter() - start)


def first_native(text):
    import conversion.codegen.generate  # noqa: F401
    import hlo_frontend as hf

    _print_time(lambda inputs: hf.lower(hf.parse(text)).compile()(*inputs))


def first_xla(text):
    import jax
    import jax.extend

    def run(inputs):
        backend = jax.extend.backend.get_backend("cpu")
        program = backend.compile_and_load(text, backend.devices()[:1])
        jax.block_until_ready(program.execute(list(map(jax.device_put, inputs))))

    _print_time(run)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]).read_text())
