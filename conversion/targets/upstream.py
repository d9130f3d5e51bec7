"""Stock MLIR, which has no `linalg_ext`."""

from collections.abc import Iterable, Sequence
from functools import partial

from conversion.algorithms import expansions
from conversion.algorithms.factorizations import factorize, factorize_in_memrefs
from conversion.algorithms.fourier import Transforms
from conversion.dialects import arith, math, scf, tensor
from conversion.dialects import linalg_ext as ext
from conversion.dialects.builtin import Module
from conversion.dialects.factorizations import Factorization
from conversion.dialects.func import Func
from conversion.dialects.linalg_named import Copy
from conversion.emit import Builder, Dim, Scalar, where
from conversion.emit.functions import bits_of, is_nan
from conversion.interfaces.constants import scalar_constant
from conversion.interfaces.traits import DestinationStyle
from conversion.ir import DictAttr, Operation, Value
from conversion.rewrite.conversion import Conversion, Rewriter, Target
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Outcome, Refusal, RuleSet
from conversion.rewrite.signatures import WRITABLE, mark_writable
from conversion.targets.repairs import Repairs, expm1, repairs
from conversion.transforms.callbacks import call_declared, is_callback
from conversion.transforms.dps import destination
from conversion.transforms.iree_meanings import without_iree_ops
from conversion.transforms.narrow_floats import emulation
from typeconv import BF16, DYNAMIC, F16, F32, F64, I16

upstream_rules = RuleSet()
_workarounds = RuleSet()


@upstream_rules.rule(ext.AlongAxis, ext.TopK, ext.Scatter)
def to_loops(op: ext.ExtOp, new: ext.ExtOp, b: Rewriter) -> Outcome:
    return expansions[type(op)][0].apply(op, b)


@upstream_rules.rule(Factorization)
def to_loops_on_memrefs(op: Factorization, new: Factorization, b: Rewriter) -> Sequence[Value]:
    """Expands a factorization on memrefs.

    Stock bufferization does not finish within minutes on a tensor that so many loops carry.
    """
    return factorize_in_memrefs(op, b) if op.results else factorize(op, b)


@upstream_rules.rule(ext.Fft)
def to_generics(op: ext.Fft, new: ext.Fft, b: Rewriter) -> Value:
    return Transforms(op, b).expand()


@upstream_rules.rule(ext.LibraryCall)
def to_declared_call(op: ext.LibraryCall, new: ext.LibraryCall, b: Rewriter) -> Sequence[Value]:
    if is_callback(op):
        return call_declared(op, b)
    raise Refusal(
        f"only our own engines can call the routine '{op.routine}'; "
        "lower to the target linalg-ext, which keeps it as a 'linalg_ext.call'"
    )


@_workarounds.rule(scf.For, scf.While)
def defined_initials(op: Operation, new: Operation, b: Rewriter) -> None:
    """Starts a loop from zeros in place of empty tensors.

    Bufferization gives two carried tensors one buffer, if both start as the same empty one.
    Separate empty tensors would not do, since any CSE merges them again.
    """
    for position, value in enumerate(op.operands):
        if isinstance(value.producer, tensor.Empty):
            op.set_operand(position, b.full(b.shape(value), 0, value.type.element))


def _starts_defined(op: Operation) -> bool:
    return not any(isinstance(value.producer, tensor.Empty) for value in op.operands)


@_workarounds.rule(tensor.ExpandShape)
def expansion_by_copy(op: tensor.ExpandShape, new: tensor.ExpandShape, b: Rewriter) -> Value:
    """Replaces an expansion by a copy.

    `--expand-strided-metadata` crashes where one axis becomes several of dynamic size.
    """
    shape = b.dims(op.sizes)

    def element(*indices: Scalar) -> Scalar:
        place: list[Dim] = [0] * len(op.groups)
        for position, group in enumerate(op.groups):
            for axis in group:
                place[position] = place[position] * shape[axis] + indices[axis]
        return b.extract(op.source, place)

    return b.cast(b.tabulate(shape, op.result.type.element, element), op.result.type)


def _has_plain_groups(op: Operation) -> bool:
    assert isinstance(op, tensor.ExpandShape)
    return all(sum(op.result.type.shape[axis] < 0 for axis in group) < 2 for group in op.groups)


def _sign_source(op: Operation) -> Value | None:
    """The bf16 number whose sign bit an `and` picks out."""
    for bits, mask in (op.operands, op.operands[::-1]):
        cast, constant = bits.producer, scalar_constant(mask)
        is_sign = constant is not None and constant.bits == BF16.format.sign_bit
        if is_sign and isinstance(cast, arith.Bitcast) and cast.operands[0].type is BF16:
            return cast.operands[0]
    return None


@_workarounds.rule(arith.AndI, benefit=3)
def sign_through_f32(op: arith.AndI, new: arith.AndI, b: Rewriter) -> Value:
    """Takes the sign bit of a bf16 from its f32 value.

    LLVM takes the plain code for a `copysign` on bf16, and aborts if the CPU has no such type.
    """
    source = _sign_source(op)
    assert source is not None
    return ((bits_of(b.scalar(source).to(F32)) >> 16).to(I16) & I16.min).value


def _copy_strided_results(function: Func) -> None:
    """Copies each result that may be a window with dynamic strides.

    Bufferization mistakes such a window for a whole array, if it starts at the origin.
    """
    windows = (op for op in function.skim() if isinstance(op, tensor.ExtractSlice))
    views = _sharing_memory(
        op.result for op in windows if op.result.type.rank > 1 and not any(op.static_offsets)
    )
    end = function.body.terminator
    b = Builder.ahead_of(end)
    for position, x in enumerate(end.operands):
        if x in views and DYNAMIC in x.type.shape[1:]:
            end.set_operand(position, b.named(Copy, [x], destination(b, x.type, b.shape(x))))


def _sharing_memory(values: Iterable[Value]) -> set[Value]:
    """The given values, and all that may become views of them."""
    found, pending = set(), list(values)
    while pending:
        if (value := pending.pop()) in found or not value.type.rank:
            continue
        found.add(value)
        for user in value.users:
            op = user.parent_op if user.is_terminator else user
            only_reads = isinstance(op, DestinationStyle) and value not in op.outputs
            if op is not None and not only_reads and not op.isolated:
                pending += [*op.results, *(x for region in op.regions for x in region.args)]
    return found


def _extreme(x: Scalar, y: Scalar, *, greater: bool) -> Scalar:
    """The maximum or the minimum, with -0 below 0. Equal numbers differ at most in that sign."""
    tie = bits_of(x) & bits_of(y) if greater else bits_of(x) | bits_of(y)
    wins = (x > y if greater else x < y) | is_nan(x)
    return where(x.eq(y), tie.bitcast(x.type), where(wins, x, y))


def _is_harmless(op: Operation) -> bool:
    """Whether stock MLIR's expansion of an op may stay.

    On a tie, `--arith-expand` takes the right operand, which matters only between zeros. The
    combiner of a reduction stays as it is, or no vectoriser would know it.
    """
    if isinstance(op, math.ExpM1):
        return False
    lhs, rhs = map(scalar_constant, op.operands)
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
def legalize_to_upstream(module: Module, *, donate: bool = False) -> None:
    """Rewrites what stock MLIR cannot compile, and marks arguments read-only unless donated."""
    without_iree_ops(module)
    legality = (
        Target()
        .illegal(ext.ExtOp)
        .legal(scf.For, scf.While, when=_starts_defined)
        .legal(tensor.ExpandShape, when=_has_plain_groups)
    )
    narrow_rules = emulation(legality, lambda type: type.width < 16)
    legality.legal(arith.AndI, when=lambda op: _sign_source(op) is None)
    rules = upstream_rules + _workarounds + narrow_rules + repairs(legality, _REPAIRS, _is_harmless)
    Conversion(legality, rules, local_conditions=True).apply(module)
    for function in module.body:
        if isinstance(function, Func) and function.is_declaration:
            _unmark_writable(function)
        elif isinstance(function, Func):
            _copy_strided_results(function)
            mark_writable(function, donate=donate and function.is_public)


def _unmark_writable(declaration: Func) -> None:
    """Removes `bufferization.writable`, which MLIR allows only on a function with a body."""
    if "arg_attrs" in declaration.attributes:
        kept = (
            DictAttr(tuple(entry for entry in attributes.entries if entry[0] != WRITABLE))
            for attributes in declaration.argument_attributes
        )
        declaration.set_attribute("arg_attrs", tuple(kept))
