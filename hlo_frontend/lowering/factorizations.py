"""JAX's LAPACK calls for eigenvalues, singular values and the forms that lead to them."""

from collections.abc import Sequence

from conversion.dialects import factorizations as ops
from conversion.emit import Builder, Scalar, equal
from conversion.ir import Value
from conversion.rewrite.rules import require
from hlo_frontend.lowering.algebra import Batch, lapack_call, lapack_names, letter
from hlo_frontend.lowering.custom_calls import Call, zero_result
from hlo_frontend.lowering.lapack_shapes import require_routine_shapes
from hlo_frontend.lowering.matrices import factors_of
from hlo_frontend.lowering.subscripts import folded
from typeconv import I32, ComplexType


def factorized(
    b: Builder, kind: type[ops.Factorization], operands: Sequence[Value], **flags: bool
) -> list[Value]:
    """The op's results, for operands with any number of leading axes."""
    reads, _ = kind(attributes=flags).layout
    batch = Batch(b, operands[0])
    inputs = [batch.flat(x, len(axes)) for x, axes in zip(operands, reads, strict=True)]
    return batch.restored(*factors_of(b, kind, inputs, **flags))


def _checked(call: Call, routine: str) -> list[Value]:
    require_routine_shapes(call, routine)
    return call.operands


def _is_real(call: Call) -> bool:
    return bool(call.elements) and not isinstance(call.elements[0], ComplexType)


def _eigenvalue_results(call: Call, b: Builder, values: Value) -> list[Value]:
    """The eigenvalues as LAPACK gives them: for a real matrix, as real and imaginary parts."""
    if not _is_real(call):
        return [values]
    return [b.map([values], call.elements[0], x) for x in (lambda z: z.real, lambda z: z.imag)]


@lapack_call(*lapack_names("syevd", "heevd"))
def syevd(call: Call, b: Builder) -> list[Value]:
    flags = {"upper": letter(call, "uplo") != "L", "vectors": letter(call, "mode") != "N"}
    values, info, *vectors = factorized(b, ops.Eigh, _checked(call, "syevd"), **flags)
    return [*(vectors or [zero_result(call, b, 0)]), values, info]


@lapack_call(*lapack_names("gesdd"), *lapack_names("gesvd"))
def gesdd(call: Call, b: Builder) -> list[Value]:
    [a], mode = _checked(call, "gesdd"), letter(call, "mode")
    require(mode in "NSA", f"@{call.name} has the unknown mode '{mode}'")
    values, info, *factors = factorized(b, ops.Svd, [a], vectors=mode != "N", full=mode == "A")
    return [a, values, *(factors or [zero_result(call, b, 2), zero_result(call, b, 3)]), info]


@lapack_call(*lapack_names("geev"))
def geev(call: Call, b: Builder) -> list[Value]:
    left, right = (letter(call, f"compute_{side}") == "V" for side in ("left", "right"))
    operands = _checked(call, "geev")
    values, info, *vectors = factorized(b, ops.Eig, operands, left=left, right=right)
    first = 1 + _is_real(call)
    lefts = vectors[0] if left else zero_result(call, b, first)
    rights = vectors[-1] if right else zero_result(call, b, first + 1)
    return [*_eigenvalue_results(call, b, values), lefts, rights, info]


@lapack_call(*lapack_names("gees"))
def gees(call: Call, b: Builder) -> list[Value]:
    require(letter(call, "sort") == "N", f"@{call.name} cannot sort the eigenvalues")
    values, info, form, basis = factorized(b, ops.Schur, _checked(call, "gees"))
    selected = b.full(b.shape(info), 0, I32)
    return [form, basis, *_eigenvalue_results(call, b, values), selected, info]


@lapack_call(*lapack_names("gehrd"))
def gehrd(call: Call, b: Builder) -> list[Value]:
    [a] = _checked(call, "gehrd")
    is_whole = equal(b.shape(a)[-1], call.option("high")) & (call.option("low") == 1)
    call.sizes.require(is_whole, f"@{call.name} must reduce the whole matrix")
    return [*factorized(b, ops.Hessenberg, [a]), zero_result(call, b, 2)]


@lapack_call(*lapack_names("sytrd", "hetrd"))
def sytrd(call: Call, b: Builder) -> list[Value]:
    results = factorized(
        b, ops.Tridiagonal, _checked(call, "sytrd"), upper=letter(call, "uplo") != "L"
    )
    return [*results, zero_result(call, b, 4)]


@lapack_call(*lapack_names("geqp3"))
def geqp3(call: Call, b: Builder) -> list[Value]:
    a, held = _checked(call, "geqp3")
    require(held.type.element is I32, f"@{call.name} needs its columns as i32")

    def either(x: Scalar, so_far: Scalar) -> Scalar:
        return x | so_far

    axes = "".join(chr(ord("a") + axis) for axis in range(held.type.rank))
    any_held = b.extract(folded(b, f"{axes}->", [held], b.constant(0, I32), either))
    call.sizes.require(
        any_held.eq(0), f"@{call.name} does not support fixed columns; jpvt must be 0"
    )
    return factorized(b, ops.PivotedQr, [a])


@lapack_call(*lapack_names("ormqr", "unmqr"))
def ormqr(call: Call, b: Builder) -> list[Value]:
    operands, from_right = _checked(call, "ormqr"), not call.option("left")
    adjoint = bool(call.option("transpose"))
    return factorized(b, ops.Reflect, operands, from_right=from_right, adjoint=adjoint)
