"""Stock MLIR, which has no `linalg_ext`."""

from collections.abc import Sequence

from conversion.dialects import linalg_ext as ext
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir import Value
from conversion.rewrite.conversion import Conversion, Rewriter, Target
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Outcome, Refusal, RuleSet
from conversion.rewrite.signatures import annotate
from conversion.transforms.expansions import expansions
from conversion.transforms.expansions.fourier import fft
from conversion.transforms.narrow_floats import emulation
from typeconv import TensorType

upstream_rules = RuleSet()


@upstream_rules.rule(ext.AlongAxis, ext.TopK, ext.Scatter)
def to_loops(op: ext.ExtOp, new: ext.ExtOp, b: Rewriter) -> Outcome:
    return expansions[type(op)][0].apply(op, b)


@upstream_rules.rule(ext.Fft)
def to_generics(op: ext.Fft, new: ext.Fft, b: Rewriter) -> Value:
    return fft(op, b)


@upstream_rules.rule(ext.LibraryCall)
def no_library(op: ext.LibraryCall, new: ext.LibraryCall, b: Rewriter) -> Sequence[Value]:
    raise Refusal(
        f"only our own engines can call the routine '{op.routine}'; "
        "lower to the target linalg-ext, which keeps it as a 'linalg_ext.call'"
    )


@register_pass("legalize-to-upstream")
def legalize_to_upstream(module: Module) -> None:
    """Leaves only what stock MLIR can compile, and marks the arguments read-only."""
    target = Target().illegal(ext.ExtOp)
    narrow_rules = emulation(target, lambda type: type.width < 16)
    Conversion(target, upstream_rules + narrow_rules).apply(module)
    for function in module.body:
        if isinstance(function, Func):
            is_tensor = (isinstance(type, TensorType) for type in function.type.inputs)
            marks = [{"bufferization.writable": False} if x else {} for x in is_tensor]
            annotate(function, "arg_attrs", marks)
