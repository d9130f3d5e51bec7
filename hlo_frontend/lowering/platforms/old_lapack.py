"""JAX's LAPACK calls from before 2025, each restated as the `_ffi` call that took its place.

They take their options and sizes as scalar operands, and give their workspaces as results.
"""

from typing import NamedTuple

from conversion.emit import Dim, equal, maximum
from conversion.emit.tensors import product
from conversion.ir import Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import Refusal, require
from hlo_frontend.dialect.base import INTEGER, kind_of
from hlo_frontend.lowering import algebra, factorizations
from hlo_frontend.lowering.custom_calls import Call, Lowering, custom_call, zero_result
from hlo_frontend.lowering.sizes import size_from
from typeconv import F32, F64, I32, ComplexType


class _Kernel(NamedTuple):
    """How an old call maps to its `_ffi` call.

    `scalars` names the first operands, and `arrays` lists the others in the `_ffi` call's order. In
    `results`, a digit is a position among the `_ffi` call's results, `w` is a workspace, and `i` is
    an `info` that is 0 for all valid sizes.
    """

    lowering: Lowering
    scalars: str
    results: str
    complex_results: str = ""
    arrays: tuple[int, ...] = (0,)


_TABLE = {
    "blas trsm": _Kernel(algebra.trsm, "side uplo trans_x diag m n batch", "0", arrays=(1, 2, 0)),
    "lapack potrf": _Kernel(algebra.potrf, "uplo batch n", "01"),
    "lapack getrf": _Kernel(algebra.getrf, "batch m n", "012"),
    "lapack geqrf": _Kernel(algebra.geqrf, "batch m n lwork", "01iw"),
    "lapack orgqr ungqr": _Kernel(algebra.orgqr, "batch m n k lwork", "0iw", arrays=(0, 1)),
    "lapack syevd heevd": _Kernel(factorizations.syevd, "uplo batch n", "012ww", "012www"),
    "lapack gesdd": _Kernel(
        factorizations.gesdd, "full_matrices compute_uv batch m n lwork", "01234ww", "01234www"
    ),
    "lapack geev": _Kernel(
        factorizations.geev, "batch n compute_left compute_right", "www01234", "ww0123"
    ),
    "lapack gees": _Kernel(factorizations.gees, "batch n mode sort", "023145", "0w2134"),
    "lapack gehrd": _Kernel(factorizations.gehrd, "n low high lda batch lwork", "012w"),
    "lapack sytrd hetrd": _Kernel(factorizations.sytrd, "n uplo lda batch lwork", "01234w"),
}

_ELEMENTS = {"s": F32, "d": F64, "c": ComplexType(F32), "z": ComplexType(F64)}
_KERNELS = {
    f"{library}_{prefix}{routines[-1 if prefix in 'cz' else 0]}": (kernel, element)
    for (library, *routines), kernel in zip(map(str.split, _TABLE), _TABLE.values(), strict=True)
    for prefix, element in _ELEMENTS.items()
}

_SIZES = "batch", "m", "n", "k", "lda", "lwork"
_NUMBERED = {"side": "RL", "uplo": "UL", "trans_x": "NTC", "diag": "NU"}
_SPELLED = {"compute_left": "NV", "compute_right": "NV", "mode": "NV", "sort": "NS"}

custom_call(*(f"blas_{prefix}trsm_ffi" for prefix in _ELEMENTS))(algebra.trsm)


@custom_call(*_KERNELS)
def old_kernel(call: Call, b: Rewriter) -> list[Value]:
    kernel, element = _KERNELS[call.name]
    roles = (isinstance(element, ComplexType) and kernel.complex_results) or kernel.results
    names = kernel.scalars.split()
    call.expect(len(names) + len(kernel.arrays), len(roles))
    are_integers = all(kind_of(x) in INTEGER for x in call.elements[: len(names)])
    require(are_integers, f"@{call.name} needs integers as its first {len(names)} operands")
    require(set(call.elements[len(names) :]) == {element}, f"@{call.name} works on {element}")
    scalars = {name: size_from(b, call.scalar(i)) for i, name in enumerate(names)}
    new = call.restated(
        call.name,
        [len(names) + i for i in kernel.arrays],
        [roles.index(digit) for digit in sorted(filter(str.isdigit, roles))],
        _options(call, scalars),
    )
    matrices = new.operands[1 if "side" in scalars else 0]  # trsm's sizes are its right-hand side's
    _require_sizes(new, b, matrices, scalars)
    results = kernel.lowering(new, b)
    assert not isinstance(results, Value)

    def result(position: int, role: str) -> Value:
        if role == "w":
            return zero_result(call, b, position)
        return b.full(b.shape(matrices)[:-2], 0, I32) if role == "i" else results[int(role)]

    return [result(position, role) for position, role in enumerate(roles)]


def _options(call: Call, scalars: dict[str, Dim]) -> dict[str, int]:
    """The scalar operands as the `_ffi` call's options, mostly codes of LAPACK's letters."""
    options = {"mode": ord("V")}  # syevd always computes vectors
    for name, number in scalars.items():
        if name in _SIZES:
            continue
        if not isinstance(number, int):
            raise Refusal(f"@{call.name} needs a constant as its '{name}'")
        problem = f"@{call.name} has the unknown value {number} as its '{name}'"
        if name in _NUMBERED:
            require(number in range(len(_NUMBERED[name])), problem)
            number = ord(_NUMBERED[name][number])
        elif name in _SPELLED:
            require(number in map(ord, _SPELLED[name]), problem)
        options[name] = number
    if "compute_uv" in options:
        form = "A" if options["full_matrices"] else "S"
        options["mode"] = ord(form if options["compute_uv"] else "N")
    return options


def _require_sizes(call: Call, b: Rewriter, matrices: Value, scalars: dict[str, Dim]) -> None:
    """Requires the size operands to match the shapes, since the kernel trusts them."""
    require(matrices.type.rank >= 2, "it needs matrices")
    *batch, m, n = b.shape(matrices)
    sizes = {"batch": product(batch), "m": m, "n": n}
    if "k" in scalars:
        require(call.operands[1].type.rank, f"@{call.name} needs a vector of scales")
        sizes["k"] = b.shape(call.operands[1])[-1]
    if "lda" in scalars:  # LAPACK wants at least 1, even for an empty matrix
        scalars, sizes["lda"] = scalars | {"lda": maximum(scalars["lda"], 1)}, maximum(m, 1)
    for name, size in sizes.items():
        problem = f"@{call.name} has an operand '{name}' that does not fit {matrices.type}"
        call.sizes.require(name not in scalars or equal(scalars[name], size), problem)
