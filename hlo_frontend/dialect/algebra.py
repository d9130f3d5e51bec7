"""Linear algebra on batches of matrices, and batch normalization."""

from collections.abc import Sequence

from conversion.emit import Dim, equal
from conversion.ir import Value, attribute, operand
from conversion.ir.attribute_kinds import BOOL, INT, Float
from hlo_frontend.dialect.attribute_kinds import enum
from hlo_frontend.dialect.base import FLOAT, INEXACT, HloOp, same_baseline
from hlo_frontend.dialect.sizes import Sizes
from typeconv import F32, TensorType, Type


def require_square(sizes: Sizes, matrices: Value, spec: str = "") -> None:
    shape, problem = sizes.shape(matrices), f"needs square matrices, not {matrices.type}"
    sizes.require(len(shape) >= 2 and equal(shape[-2], shape[-1]), problem, spec)


def require_solvable(sizes: Sizes, matrix: Value, rhs: Value, *, left_side: bool) -> None:
    shape, problem = sizes.shape(rhs), f"cannot solve {matrix.type} for {rhs.type}"
    sizes.require(same_baseline(matrix.type, rhs.type), problem, "C1")
    sizes.require(2 <= matrix.type.rank == len(shape), problem, "C2")
    order = shape[-2 if left_side else -1]
    sizes.same(sizes.shape(matrix), [*shape[:-2], order, order], problem, "C3")
    require_square(sizes, matrix, "C3")


class Cholesky(HloOp, name="stablehlo.cholesky"):
    source = operand(TensorType)
    lower = attribute(BOOL, default=False)
    syntax = "$source{, lower = $lower}$attrs : $same_type"

    def infer(self, sizes: Sizes) -> Type:
        source = self.source.type
        self.check_elements(self.source, INEXACT)
        require_square(sizes, self.source, "C2, C3")
        return source.with_element(self.requantized(source.element))


class TriangularSolve(HloOp, name="stablehlo.triangular_solve"):
    matrix = operand(TensorType)
    rhs = operand(TensorType)
    left_side = attribute(BOOL)
    lower = attribute(BOOL)
    unit_diagonal = attribute(BOOL)
    transpose = attribute(enum("transpose", "NO_TRANSPOSE TRANSPOSE ADJOINT"), "transpose_a")

    def infer(self, sizes: Sizes) -> Type:
        self.check_elements(self.matrix, INEXACT)
        require_solvable(sizes, self.matrix, self.rhs, left_side=self.left_side)
        return self.rhs.type.with_element(self.requantized(self.rhs.type.element))


class BatchNorm(HloOp):
    source = operand(TensorType)
    scale = operand(TensorType)
    epsilon = attribute(Float(F32))
    axis = attribute(INT, "feature_index")

    def normalized_types(self, sizes: Sizes, vectors: Sequence[Value]) -> list[Type]:
        """Checks the operands, and gives the result types.

        `vectors` hold one number for each feature, as do all results after the first.
        """
        source, shape = self.source.type, sizes.shape(self.source)
        self.check_elements(self.source, FLOAT)
        self.check_axes("feature index", [self.axis], source.rank, "C1")
        features: Sequence[Dim] = [shape[self.axis]]
        wanted = sizes.tensor(features, source.element)
        for vector in vectors:
            problem = f"needs {wanted}, not {vector.type}"
            self.check(same_baseline(vector.type, source), problem, "C2")
            features = sizes.same(features, sizes.shape(vector), problem)
        return [
            sizes.tensor(features if i else shape, self.requantized(source.element, i))
            for i in range(len(self.results))
        ]


class BatchNormInference(BatchNorm, name="stablehlo.batch_norm_inference"):
    offset = operand(TensorType)
    mean = operand(TensorType)
    variance = operand(TensorType)

    def infer(self, sizes: Sizes) -> list[Type]:
        return self.normalized_types(sizes, self.operands[1:])


class BatchNormTraining(BatchNorm, name="stablehlo.batch_norm_training"):
    offset = operand(TensorType)
    result_count = 3

    def infer(self, sizes: Sizes) -> list[Type]:
        return self.normalized_types(sizes, self.operands[1:])


class BatchNormGrad(BatchNorm, name="stablehlo.batch_norm_grad"):
    mean = operand(TensorType)
    variance = operand(TensorType)
    gradient = operand(TensorType)
    result_count = 3

    def infer(self, sizes: Sizes) -> list[Type]:
        source, gradient = self.source.type, self.gradient.type
        self.check(same_baseline(source, gradient), f"needs {source}, not {gradient}", "C2")
        self.common_shape(sizes, [self.source, self.gradient], "C3")
        return self.normalized_types(sizes, self.operands[1:4])
