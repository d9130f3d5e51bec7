"""XLA on CPU, which says what a saved module should give. It never produces our results."""

from collections.abc import Sequence

import jax
import jax.extend
import numpy as np

from conversion.dialects.builtin import Module
from conversion.execute.arrays import Array
from conversion.ir import Error


def run_on_xla(module: Module, inputs: Sequence[Array]) -> list[Array]:
    backend = jax.extend.backend.get_backend("cpu")
    device = backend.devices()[0]
    with jax.enable_x64(True):
        try:
            program = backend.compile_and_load(str(module), [device])
            return [
                np.asarray(x) for x in program.execute([jax.device_put(x, device) for x in inputs])
            ]
        except jax.errors.JaxRuntimeError as error:
            raise Error(f"XLA cannot run the module: {str(error).splitlines()[0]}") from None
