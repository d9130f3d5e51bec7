"""Hints about where a tensor is to live once it is a buffer."""

from conversion.interfaces.verification import check_types
from conversion.ir import Operation, operand
from typeconv import TensorType, compatible_shapes


class MaterializeInDestination(Operation, name="bufferization.materialize_in_destination"):
    """The source's contents, in the destination's memory."""

    source = operand(TensorType)
    destination = operand(TensorType)
    pure = True
    syntax = "$source in $destination$attrs : $signature"

    def verify(self) -> None:
        source, destination = self.operand_types
        check_types(self, "results", self.results, [destination])
        same_shape = compatible_shapes(source.shape, destination.shape)
        if not same_shape or source.element is not destination.element:
            raise self.error(f"cannot put {source} into {destination}")
