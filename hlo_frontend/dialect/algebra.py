"""Linear algebra on batches of matrices, and batch normalization."""

from collections.abc import Sequence

from conversion.ir import Value, attribute, operand
from conversion.ir.kinds import BOOL, INT, Float
from hlo_frontend.dialect.base import FLOAT, INEXACT, HloOp, compatible, same_elements
from hlo_frontend.dialect.kinds import enum
from typeconv import F32, TensorType, Type, compatible_shapes


def is_square(type: Type) -> bool:
    return type.rank >= 2 and compatible_shapes(type.shape[-1:], type.shape[-2:-1])


class Cholesky(HloOp, name="stablehlo.cholesky"):
    source = operand(TensorType)
    lower = attribute(BOOL, default=False)
    syntax = "$source{, lower = $lower}$attrs : $same_type"

    def infer(self) -> Type:
        source = self.source.type
        self.check_elements(self.source, INEXACT)
        self.check(is_square(source), f"needs square matrices, not {source}", "C2, C3")
        return source


class TriangularSolve(HloOp, name="stablehlo.triangular_solve"):
    matrix = operand(TensorType)
    rhs = operand(TensorType)
    left_side = attribute(BOOL)
    lower = attribute(BOOL)
    unit_diagonal = attribute(BOOL)
    transpose = attribute(enum("transpose", "NO_TRANSPOSE TRANSPOSE ADJOINT"), "transpose_a")

    def infer(self) -> Type:
        matrix, rhs = self.matrix.type, self.rhs.type
        problem = f"cannot solve {matrix} for {rhs}"
        self.check_elements(self.matrix, INEXACT)
        self.check(same_elements(matrix, rhs), problem, "C1")
        self.check(2 <= matrix.rank == rhs.rank, problem, "C2")
        order = rhs.shape[-2 if self.left_side else -1]
        fits = compatible_shapes(matrix.shape, (*rhs.shape[:-2], order, order))
        self.check(fits and is_square(matrix), problem, "C3")
        return rhs


class BatchNorm(HloOp):
    source = operand(TensorType)
    scale = operand(TensorType)
    epsilon = attribute(Float(F32))
    axis = attribute(INT, "feature_index")

    def feature_type(self, vectors: Sequence[Value]) -> Type:
        """Checks the operands that hold one number for each feature, and gives their type."""
        source = self.source.type
        self.check_elements(self.source, FLOAT)
        self.check_axes("feature index", [self.axis], source.rank, "C1")
        wanted = source.with_shape([source.shape[self.axis]])
        for vector in vectors:
            self.check(compatible(vector.type, wanted), f"needs {wanted}, not {vector.type}")
        return wanted


class BatchNormInference(BatchNorm, name="stablehlo.batch_norm_inference"):
    offset = operand(TensorType)
    mean = operand(TensorType)
    variance = operand(TensorType)

    def infer(self) -> Type:
        self.feature_type(self.operands[1:])
        return self.source.type


class BatchNormTraining(BatchNorm, name="stablehlo.batch_norm_training"):
    offset = operand(TensorType)
    result_count = 3

    def infer(self) -> list[Type]:
        return [self.source.type, *[self.feature_type(self.operands[1:])] * 2]


class BatchNormGrad(BatchNorm, name="stablehlo.batch_norm_grad"):
    mean = operand(TensorType)
    variance = operand(TensorType)
    gradient = operand(TensorType)
    result_count = 3

    def infer(self) -> list[Type]:
        source, gradient = self.source.type, self.gradient.type
        self.check(compatible(source, gradient), f"needs {source}, not {gradient}", "C2, C3")
        return [source, *[self.feature_type(self.operands[1:4])] * 2]
