"""The ops of IREE that we emit. They print in the generic form, which changes least."""

from conversion.interfaces.shaped import Windowed
from conversion.interfaces.traits import Derived, DestinationStyle, Terminator
from conversion.ir import Operation, attribute, operand, operands, region, segments
from conversion.ir.attribute_kinds import BOOL, INDEX_INT, INT, INT_LIST, ListOf
from typeconv import IndexType, OpaqueType, TensorType

DIALECTS = "flow", "iree_linalg_ext", "iree_tensor_ext", "util"


class Yield(Terminator, name="iree_linalg_ext.yield"): ...


class Scatter(Derived, name="iree_linalg_ext.scatter"):
    """IREE's scatter, which checks no bounds. The body gets the update, then the old element."""

    updates = operand()
    indices = operand()
    mask = operand()
    original = operand()
    dimension_map = attribute(INT_LIST)
    unique_indices = attribute(BOOL)
    body = region()
    pure = scalar_regions = True


class Scan(DestinationStyle, Derived, name="iree_linalg_ext.scan"):
    """IREE's scan. Its second output is the total of each line."""

    operand_counts = segments()
    dimension = attribute(INT)
    inclusive = attribute(BOOL)
    body = region()
    scalar_regions = True


class Barrier(Derived, name="util.optimization_barrier"):
    values = operands()
    result_count = None


class TieShape(Derived, name="flow.tensor.tie_shape"):
    """States the dynamic sizes of a tensor."""

    source = operand(TensorType)
    sizes = operands(IndexType)
    pure = True


class Return(Terminator, name="flow.return"): ...


class Dispatch(Derived, name="flow.dispatch.workgroups"):
    """Code that runs on the device. A result that is tied to an argument updates it in place."""

    workload = operands()
    arguments = operands()
    argument_sizes = operands(IndexType)
    result_sizes = operands(IndexType)
    operand_counts = segments()
    tied_operands = attribute(ListOf(INDEX_INT))
    body = region()
    workgroup_count = region()
    result_count = None
    isolated = True


class WorkgroupId(Operation, name="flow.dispatch.workgroup.id"):
    dimension = attribute(INDEX_INT)
    pure = True


class Access(Windowed):
    """A read or a write of a window in a binding."""


class Load(Access, name="iree_tensor_ext.dispatch.tensor.load"):
    binding = operand(OpaqueType)
    binding_sizes = operands(IndexType)
    offsets = operands(IndexType)
    sizes = operands(IndexType)
    strides = operands(IndexType)


class Store(Access, name="iree_tensor_ext.dispatch.tensor.store"):
    value = operand(TensorType)
    binding = operand(OpaqueType)
    binding_sizes = operands(IndexType)
    offsets = operands(IndexType)
    sizes = operands(IndexType)
    strides = operands(IndexType)
    result_count = 0
