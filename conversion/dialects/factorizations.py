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

    routine: ClassVar[str]  # where there is a host to call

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
    """The lower factor, from the lower triangle. If there is none, its diagonal is not all > 0."""

    syntax = f"{OPERANDS}$results"
    routine = "factorizations.cholesky"

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["nn"]


class Lu(Factorization, name="linalg_ext.lu"):
    """Both factors in one matrix, and for each step the row that it swapped in (from 1)."""

    transposed = attribute(PRESENCE, default=False)  # both matrices are stored so
    syntax = f"{{ transposed$transposed}}{OPERANDS}$results"
    routine, flags = "factorizations.lu", ("transposed",)

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["mn"], ["mn", "int:k"]


class Qr(Factorization, name="linalg_ext.qr"):
    """R with its reflectors below it, and their scales."""

    transposed = attribute(PRESENCE, default=False)  # both matrices are stored so
    syntax = f"{{ transposed$transposed}}{OPERANDS}$results"
    routine, flags = "factorizations.qr", ("transposed",)

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["mn"], ["mn", "k"]


class HouseholderProduct(Factorization, name="linalg_ext.householder_product"):
    """The first columns of the Q that packed reflectors and their scales stand for."""

    syntax = f"{OPERANDS}$results"
    routine = "factorizations.householder_product"

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["mn", "r"], ["mn"]


class TriangularSolve(Factorization, name="linalg_ext.triangular_solve"):
    """Solves from the left. One triangle is read, without its diagonal if that is `unit`."""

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
    """Takes three bands from the lowest up, by rows. Gives those of U, and the solution."""

    syntax = f"{OPERANDS}$results"
    routine = "factorizations.tridiagonal_solve"

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["n", "n", "n", "np"], ["n", "n", "n", "np"]


class Eigh(Factorization, name="linalg_ext.eigh"):
    """Eigenvalues from the least up, `info`, and the vectors. One triangle is read."""

    upper = attribute(PRESENCE, default=False)
    vectors = attribute(PRESENCE, default=False)
    syntax = f"{{ upper$upper}}{{ vectors$vectors}}{OPERANDS}$results"
    routine, flags = "iterations.eigh", ("upper", "vectors")

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["real:n", "int:", *["nn"] * self.vectors]


class Svd(Factorization, name="linalg_ext.svd"):
    """Singular values from the greatest down, `info`, and U and the adjoint of V."""

    vectors = attribute(PRESENCE, default=False)
    full = attribute(PRESENCE, default=False)
    syntax = f"{{ vectors$vectors}}{{ full$full}}{OPERANDS}$results"
    routine, flags = "iterations.svd", ("vectors", "full")

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        factors = ["mm", "nn"] if self.full else ["mk", "kn"]
        return ["mn"], ["real:k", "int:", *factors * self.vectors]


class Schur(Factorization, name="linalg_ext.schur"):
    """Eigenvalues, `info`, the form and its basis. A real form has 2x2 blocks for complex pairs."""

    syntax = f"{OPERANDS}$results"
    routine = "iterations.schur"

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["complex:n", "int:", "nn", "nn"]


class Eig(Factorization, name="linalg_ext.eig"):
    """Eigenvalues, `info`, and the left and right vectors, of length 1."""

    left = attribute(PRESENCE, default=False)
    right = attribute(PRESENCE, default=False)
    syntax = f"{{ left$left}}{{ right$right}}{OPERANDS}$results"
    routine, flags = "iterations.eig", ("left", "right")

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["complex:n", "int:", *["complex:nn"] * (self.left + self.right)]


class Hessenberg(Factorization, name="linalg_ext.hessenberg"):
    """The form with its reflectors below it, and their scales."""

    syntax = f"{OPERANDS}$results"
    routine = "iterations.hessenberg"

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["nn", "j"]


class Tridiagonal(Factorization, name="linalg_ext.tridiagonal"):
    """The form and its reflectors in the triangle that is read, two diagonals, and the scales."""

    upper = attribute(PRESENCE, default=False)
    syntax = f"{{ upper$upper}}{OPERANDS}$results"
    routine, flags = "iterations.tridiagonal", ("upper",)

    @property
    def layout(self) -> tuple[list[str], list[str]]:
        return ["nn"], ["nn", "real:n", "real:j", "j"]


class PivotedQr(Factorization, name="linalg_ext.pivoted_qr"):
    """R with its reflectors below it, where each column came from (from 1), and the scales."""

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
