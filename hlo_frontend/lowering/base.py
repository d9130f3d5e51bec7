"""What the rules of `hlo-to-linalg` share: their set, their types, and scalar regions."""

from collections.abc import Callable, Hashable, Sequence

from conversion.dialects import arith
from conversion.emit import Builder, Dim, Scalar, minimum
from conversion.ir import Region, Value
from conversion.ir.redundancy import structure
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import RuleSet
from hlo_frontend.lowering.scalar.conversion import convert
from hlo_frontend.lowering.scalar.table import BODIES
from typeconv import DYNAMIC, F32, I1, I32, I64, INDEX, FloatType, Type, TypeConverter
from typeconv.rules import drop_encoding, quantized_storage, signless, without_sign

lowerings = RuleSet()
"""A rule is `rule(op, new, b)`: `op` has the original types, and `new` the converted operands."""

tensor_types = TypeConverter(signless, quantized_storage, drop_encoding)


def stays_scalar(b: Builder, type: Type) -> bool:
    """Whether a tensor is computed as a scalar: in a region, or as a flag, counter or size."""
    return type.rank == 0 and (b.scope.scalar or without_sign(type.element) in (I1, I32, I64))


def accumulator_for(element: Type) -> Type:
    """Sums of narrow floats are kept in f32, as XLA's are."""
    return F32 if isinstance(element, FloatType) and element.width < 32 else element


def converted_to(b: Builder, source: Value, old: Type, new: Type) -> Value:
    """A tensor with its elements converted. `old` tells how its signless elements read."""
    if old is new:
        return source
    key = "convert", old, new
    return b.map([source], new, cached_body(b, key, [old, new], lambda x, _: convert(x, new)))


def cached_body(
    b: Builder,
    key: Hashable,
    types: Sequence[Type],
    function: Callable[..., Scalar | Sequence[Scalar]],
) -> Region:
    """A body for a generic, built once for each `key`, which must determine it."""
    body = BODIES.get(key)
    if body is None:
        body = b.scalar_region(types, function)
        if body.shared:
            BODIES[key] = body
    return body


def apply_region(b: Rewriter, region: Region, arguments: Sequence[Scalar]) -> list[Scalar]:
    """Lowers an HLO region on rank-0 tensors to scalar code here, and gives its results."""
    results = b.convert_inline(region, [b.from_elements([x]) for x in arguments])
    return [
        b.extract(new, (), old.type.element)
        for new, old in zip(results, region.yielded, strict=True)
    ]


def region_key(region: Region) -> Hashable:
    """Stands for a region in the key of a `cached_body`."""
    return object() if region.captures() else structure(region)


def index_from(x: Scalar) -> Scalar:
    """An integer of any type as an index. An unsigned one is never read as negative."""
    if x.integer_type.is_unsigned and x.type.width == 64:
        x = minimum(x, I64.max)
    return x.to(INDEX)


def size_from(b: Builder, x: Scalar) -> Dim:
    """A size that the program computed. One that `get_dimension_size` gave is itself again."""
    cast = x.value.producer
    if isinstance(cast, arith.IndexCast) and cast.source.type is INDEX:
        return b.as_dim(cast.source)
    return index_from(x).as_dim()


def dims_from(b: Builder, old: Value, new: Value, declared: Sequence[int] = ()) -> list[Dim]:
    """The entries of a tensor of sizes, before and after conversion. A declared size wins."""
    return [
        size_from(b, b.extract(new, [i], old.type.element)) if size == DYNAMIC else size
        for i, size in enumerate(declared or [DYNAMIC] * old.type.size)
    ]
