"""Stock MLIR, which has no `linalg_ext`."""

from collections.abc import Sequence
from functools import partial

from conversion.dialects import arith, math
from conversion.dialects import linalg_ext as ext
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.emit import Scalar, where
from conversion.emit.functions import bits_of, is_nan
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Conversion, Rewriter, Target
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Outcome, Refusal, RuleSet
from conversion.rewrite.signatures import annotate
from conversion.targets.repairs import Repairs, expm1, repairs
from conversion.transforms.expansions import expansions
from conversion.transforms.expansions.fourier import fft
from conversion.transforms.narrow_floats import emulation
from typeconv import BF16, F16, F32, F64, TensorType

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


def _extreme(x: Scalar, y: Scalar, *, greater: bool) -> Scalar:
    """Equal numbers differ at most in the sign of zero."""
    tie = bits_of(x) & bits_of(y) if greater else bits_of(x) | bits_of(y)
    wins = (x > y if greater else x < y) | is_nan(x)
    return where(x.eq(y), tie.bitcast(x.type), where(wins, x, y))


def _is_harmless(op: Operation) -> bool:
    """On a tie, `--arith-expand` takes the right operand, which matters only between zeros.

    The combiner of a reduction stays as it is, or no vectoriser would know it.
    """
    if isinstance(op, math.ExpM1):
        return False
    lhs, rhs = map(arith.scalar_constant, op.operands)
    is_relu = isinstance(op, arith.MaximumF) and rhs is not None and rhs.bits == 0
    is_combiner = op.parent is not None and not set(op.parent.args[-1:]).isdisjoint(op.operands)
    return is_relu or is_combiner or any(x and x.value != 0 for x in (lhs, rhs))


_REPAIRS: Repairs = {
    **{(math.ExpM1, type): expm1 for type in (F32, F64)},  # stock MLIR's is exp(x) - 1
    **{
        (kind, type): partial(_extreme, greater=kind is arith.MaximumF)
        for kind in (arith.MaximumF, arith.MinimumF)
        for type in (BF16, F16, F32, F64)
    },
}


@register_pass("legalize-to-upstream")
def legalize_to_upstream(module: Module) -> None:
    """Leaves only what stock MLIR can compile, and marks the arguments read-only."""
    target = Target().illegal(ext.ExtOp)
    narrow_rules = emulation(target, lambda type: type.width < 16)
    rules = upstream_rules + narrow_rules + repairs(target, _REPAIRS, _is_harmless)
    Conversion(target, rules).apply(module)
    for function in module.body:
        if isinstance(function, Func):
            is_tensor = (isinstance(type, TensorType) for type in function.type.inputs)
            marks = [{"bufferization.writable": False} if x else {} for x in is_tensor]
            annotate(function, "arg_attrs", marks)
