"""The one op of MLIR's `cf` dialect that fits structured control flow. See also `branches`."""

from conversion.interfaces.verification import check_types
from conversion.ir import Operation, attribute, operand
from conversion.ir.attribute_kinds import STRING
from typeconv import I1


class Assert(Operation, name="cf.assert"):
    """Stops the program with `message` unless `condition` holds."""

    condition = operand()
    message = attribute(STRING, "msg")
    verified_by_form = True
    result_count = 0
    syntax = "$condition, $message$attrs"

    def verify(self) -> None:
        check_types(self, "operands", self.operands, [I1])
