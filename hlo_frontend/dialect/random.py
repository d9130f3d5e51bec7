"""Random numbers."""

from conversion.ir import attribute, operand
from conversion.ir.attribute_kinds import INT
from hlo_frontend.dialect.attribute_kinds import enum
from hlo_frontend.dialect.base import BITS, FLOAT, INTEGER, HloOp, scalar_tensor
from hlo_frontend.dialect.sizes import Sizes
from typeconv import TensorType, Type

ALGORITHM = enum("rng_algorithm", "DEFAULT THREE_FRY PHILOX")


class RngBitGenerator(HloOp, name="stablehlo.rng_bit_generator"):
    state = operand(TensorType)
    algorithm = attribute(ALGORITHM, "rng_algorithm")
    result_count = 2
    syntax = "$state, algorithm = $algorithm$attrs : $signature"

    def infer(self, sizes: Sizes) -> list[Type]:
        state, bits = self.state.type, self.results[1]
        self.check_elements(self.state, INTEGER)
        self.check_elements(bits, INTEGER | FLOAT)
        self.check(bits.type.is_static, f"needs a static result, not {bits.type}")
        if state.shape not in ((2,), (3,)) or state.width != 64:
            raise self.error(f"needs two or three 64-bit words of state, not {state}", "C2")
        return [state, bits.type]


class Rng(HloOp, name="stablehlo.rng"):
    """Uniform from `first` to below `second`, or normal with that mean and deviation."""

    first = operand(TensorType)
    second = operand(TensorType)
    output_shape = operand(TensorType)
    distribution = attribute(enum("rng_distribution", "UNIFORM NORMAL"), "rng_distribution")
    stream = attribute(INT, default=None)  # ours: normalization numbers the ops
    verified_by_form = False
    pure = False  # two draws with the same operands differ
    syntax = "$first, $second, $output_shape, distribution = $distribution$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        result = self.result.type
        scalar = scalar_tensor(result.element)
        self.check(self.operand_types[:2] == [scalar] * 2, f"needs two of {scalar}", "C1")
        self.check_elements(self.result, FLOAT if self.distribution == "NORMAL" else BITS | FLOAT)
        shape = self.index_vector(sizes, "shape", self.output_shape, result.rank, "C3")
        sizes.declared(shape, result, f"has a shape that is not one of {result}")
        return result
