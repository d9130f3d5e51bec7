"""A module for the shapes of its inputs, where XLA cannot work them out or noise needs them."""

from collections.abc import Sequence

from conversion.dialects.builtin import Module
from conversion.ir import Error
from conversion.rewrite.passes import PassManager, Step
from conversion.runtime.arrays import Array
from hlo_frontend.checking.oracle import OracleError
from hlo_frontend.normalize.refinement.shapes import spell_shapes


def with_static_shapes(module: Module, inputs: Sequence[Array]) -> Module:
    """Our own passes work out the sizes, which also removes the ops of the shape dialect."""
    if all(
        x.type.is_static and not op.name.startswith("shape.")
        for op in module.skim()
        for x in op.operands
    ):
        return module
    shapes = {"shapes": spell_shapes([x.shape for x in inputs])}
    try:
        PassManager([Step("hlo-normalize"), Step("hlo-refine-shapes", shapes)]).run(
            copy := module.clone()
        )
    except Error as error:
        raise OracleError(f"XLA needs static shapes: {error.diagnostics[0].message}") from None
    return copy
