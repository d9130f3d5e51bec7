"""The matrix factorizations of `linalg_ext`. Every operand has one leading axis, the batch.

Pivots, orders, packed reflectors and `info` are LAPACK's. A factorization that iterates gives NaN
and an `info` of 1 for a matrix that is not finite, or on which it does not converge.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar

from conversion.dialects.linalg_ext import OPERANDS, ExtOp
from conversion.ir import Value, attribute
from conversion.ir.attribute_kinds import PRESENCE
from typeconv import DYNAMIC, F32, F64, I32, ComplexType, FloatType, Type, compatible_shapes

Size = TypeVar("Size")


class Factorization(ExtOp):
    """A `layout` gives each operand's axes after the batch, by letters.

    `k` is the lesser of `m` and `n`, and `j` is one less than `n`. Elements are the first input's,
    unless `real:`, `complex:` or `int:` says otherwise.
    """

    routine: ClassVar[str]  # what the host runs for it, if there is a host

    @property
    @abstractmethod
    def layout(self) -> tuple[list[str], list[str]]:
        """The axes of the inputs, and of the outputs."""

    @property
    def option_texts(self) -> dict[str, str]:
        return {key: "1" for key in self.flags if getattr(self, key)}

    flags: ClassVar[tuple[str, ...]] = ()

    def verify(self) -> None:
        super().verify()
        inputs, outputs = self.layout
        if self.operand_counts != (len(inputs), len(outputs)):
            raise self.error(f"needs {len(inputs)} inputs and {len(outputs)} outputs")
        element = self.operands[0].type.element
        if _part(element) not in (F32, F64):
            raise self.error(f"needs f32 or f64, or complex numbers of those, but has {element}")
        if [x.type.rank for x in self.inputs] != [len(axes) + 1 for axes in inputs]:
            raise self.error(f"needs a batch of {inputs}, but has {[x.type for x in self.inputs]}")
        sizes = sizes_by_letter(inputs, [x.type.shape for x in self.inputs], _lesser, _one_less)
        for entry, type in zip(inputs + outputs, self.operand_types, strict=True):
            fits = compatible_shapes(type.shape, shape_in(entry, sizes))
            if not fits or type.element is not element_in(entry, element):
                raise self.error(f"cannot have {type} for '{entry}' of {self.operands[0].type}")
        if 0 <= sizes["k"] < sizes.get("r", 0):
            raise self.error(f"has {sizes['r']} scales for {sizes['k']} reflectors")


def _lesser(m: int, n: int) -> int:
    return DYNAMIC if DYNAMIC in (m, n) else min(m, n)


def _one_less(n: int) -> int:
    return n if n == DYNAMIC else max(n - 1, 0)


def _part(element: Type) -> Type:
    return element.part if isinstance(element, ComplexType) else element


def sizes_by_letter(
    inputs: Sequence[str],
    shapes: Sequence[Sequence[Size]],
    lesser: Callable[[Size, Size], Size],
    one_less: Callable[[Size], Size],
) -> dict[str, Size]:
    sizes: dict[str, Size] = {}
    for axes, shape in zip(inputs, shapes, strict=True):
        for letter, size in zip(f"b{axes}", shape, strict=True):
            sizes.setdefault(letter, size)
    n = sizes["n"]
    return sizes | {"j": one_less(n), "k": lesser(sizes["m"], n) if "m" in sizes else n}


def letters_in(entry: str) -> str:
    return "b" + entry.rpartition(":")[2]


def shape_in(entry: str, sizes: dict[str, Size]) -> list[Size]:
    return [sizes[letter] for letter in letters_in(entry)]


def element_in(entry: str, element: Type) -> Type:
    part = _part(element)
    assert isinstance(part, FloatType)
    kinds = {"": element, "real": part, "complex": ComplexType(part), "int": I32}
    return kinds[entry.rpartition(":")[0]]


class Cholesky(Factorization, name="linalg_ext.cholesky"):
    """Gives the lower Cholesky factor, from the lower triangle.

    If the matrix is not positive definite, the result's diagonal is not all positive.
    """

    syntax = f"{OPERANDS}$results"
    routine = "factorizations.cholesky"

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["nn"]


class Lu(Factorization, name="linalg_ext.lu"):
    """Gives L and U packed in one matrix, and the pivot row of each step (counted from 1)."""

    transposed = attribute(PRESENCE, default=False)  # input and output are stored transposed
    syntax = f"{{ transposed$transposed}}{OPERANDS}$results"
    routine, flags = "factorizations.lu", ("transposed",)

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["mn"], ["mn", "int:k"]


class Qr(Factorization, name="linalg_ext.qr"):
    """Gives R with the Householder reflectors packed below it, and their scales."""

    transposed = attribute(PRESENCE, default=False)  # input and output are stored transposed
    syntax = f"{{ transposed$transposed}}{OPERANDS}$results"
    routine, flags = "factorizations.qr", ("transposed",)

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["mn"], ["mn", "k"]


class HouseholderProduct(Factorization, name="linalg_ext.householder_product"):
    """Gives the first columns of Q, from packed reflectors and their scales."""

    syntax = f"{OPERANDS}$results"
    routine = "factorizations.householder_product"

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["mn", "r"], ["mn"]


class TriangularSolve(Factorization, name="linalg_ext.triangular_solve"):
    """Solves `A x = b`. It reads one triangle of A, and takes the diagonal as ones if `unit`."""

    upper = attribute(PRESENCE, default=False)
    unit = attribute(PRESENCE, default=False)
    syntax = f"{{ upper$upper}}{{ unit$unit}}{OPERANDS}$results"
    routine, flags = "factorizations.triangular_solve", ("upper", "unit")

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn", "np"], ["np"]

    def replaceable_inputs(self) -> Sequence[Value]:
        return self.inputs[1:]


class TridiagonalSolve(Factorization, name="linalg_ext.tridiagonal_solve"):
    """Solves a tridiagonal system.

    It takes the lower, main and upper diagonal, each indexed by row, and the right-hand sides. It
    gives the three diagonals of U, and the solution.
    """

    syntax = f"{OPERANDS}$results"
    routine = "factorizations.tridiagonal_solve"

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["n", "n", "n", "np"], ["n", "n", "n", "np"]


class Eigh(Factorization, name="linalg_ext.eigh"):
    """Gives a Hermitian matrix's eigenvalues in ascending order, `info`, and the eigenvectors.

    It reads only one triangle.
    """

    upper = attribute(PRESENCE, default=False)
    vectors = attribute(PRESENCE, default=False)
    syntax = f"{{ upper$upper}}{{ vectors$vectors}}{OPERANDS}$results"
    routine, flags = "iterations.eigh", ("upper", "vectors")

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["real:n", "int:", *["nn"] * self.vectors]


class Svd(Factorization, name="linalg_ext.svd"):
    """Gives the singular values in descending order, `info`, and U and the adjoint of V."""

    vectors = attribute(PRESENCE, default=False)
    full = attribute(PRESENCE, default=False)
    syntax = f"{{ vectors$vectors}}{{ full$full}}{OPERANDS}$results"
    routine, flags = "iterations.svd", ("vectors", "full")

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        factors = ["mm", "nn"] if self.full else ["mk", "kn"]
        return ["mn"], ["real:k", "int:", *factors * self.vectors]


class Schur(Factorization, name="linalg_ext.schur"):
    """Gives the eigenvalues, `info`, the Schur form and the Schur vectors.

    A real form has a 2x2 block for each pair of complex eigenvalues.
    """

    syntax = f"{OPERANDS}$results"
    routine = "iterations.schur"

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["complex:n", "int:", "nn", "nn"]


class Eig(Factorization, name="linalg_ext.eig"):
    """Gives the eigenvalues, `info`, and the left and right eigenvectors, each of length 1."""

    left = attribute(PRESENCE, default=False)
    right = attribute(PRESENCE, default=False)
    syntax = f"{{ left$left}}{{ right$right}}{OPERANDS}$results"
    routine, flags = "iterations.eig", ("left", "right")

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["complex:n", "int:", *["complex:nn"] * (self.left + self.right)]


class Hessenberg(Factorization, name="linalg_ext.hessenberg"):
    """Gives the Hessenberg form with the reflectors packed below it, and their scales."""

    syntax = f"{OPERANDS}$results"
    routine = "iterations.hessenberg"

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["nn", "j"]


class Tridiagonal(Factorization, name="linalg_ext.tridiagonal"):
    """Reduces a Hermitian matrix to tridiagonal form.

    It gives the form and its reflectors in the triangle that it reads, then the diagonal, the
    off-diagonal and the scales.
    """

    upper = attribute(PRESENCE, default=False)
    syntax = f"{{ upper$upper}}{OPERANDS}$results"
    routine, flags = "iterations.tridiagonal", ("upper",)

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["nn", "real:n", "real:j", "j"]


class PivotedQr(Factorization, name="linalg_ext.pivoted_qr"):
    """Gives R with the reflectors below it, the column permutation (from 1), and the scales."""

    syntax = f"{OPERANDS}$results"
    routine = "iterations.pivoted_qr"

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["mn"], ["mn", "int:n", "k"]


class Reflect(Factorization, name="linalg_ext.reflect"):
    """Multiplies a matrix by the Q that packed reflectors and their scales stand for."""

    from_right = attribute(PRESENCE, default=False)
    adjoint = attribute(PRESENCE, default=False)
    syntax = f"{{ from_right$from_right}}{{ adjoint$adjoint}}{OPERANDS}$results"
    routine, flags = "iterations.reflect", ("from_right", "adjoint")

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        target = "pm" if self.from_right else "mp"
        return ["mn", "r", target], [target]
