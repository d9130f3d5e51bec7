"""What the rules of `hlo-to-linalg` share: their set, their types, and scalar regions."""

from collections.abc import Callable, Hashable, Sequence

from conversion.emit import Builder, Scalar, equal
from conversion.ir import Region, Value
from conversion.ir.redundancy import structure
from conversion.ir.sharing import share_if_possible
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import RuleSet
from hlo_frontend.dialect.shapes import SHAPE, SIZE, WITNESS
from hlo_frontend.lowering.scalar.conversion import convert
from hlo_frontend.lowering.scalar.quantized import from_real, to_real
from hlo_frontend.lowering.scalar.table import BODIES
from typeconv import (
    DYNAMIC,
    F32,
    I1,
    I32,
    I64,
    INDEX,
    FloatType,
    QuantizedType,
    TensorType,
    Type,
    TypeConverter,
    compatible_shapes,
)
from typeconv.rules import drop_encoding, quantized_storage, signless, without_sign

lowerings = RuleSet()
"""A rule is `rule(op, new, b)`: `op` has the original types, and `new` the converted operands."""

ABOVE_OURS = 100
"""The benefit of a plug-in's rules."""


_SHAPE_TYPES: dict[Type, Type] = {WITNESS: I1, SIZE: INDEX, SHAPE: TensorType((DYNAMIC,), INDEX)}


def _shape_types(type: Type, converter: TypeConverter) -> Type | None:
    return _SHAPE_TYPES.get(type)


tensor_types = TypeConverter(signless, quantized_storage, drop_encoding, _shape_types)


def stays_scalar(b: Builder, type: Type) -> bool:
    """Whether a tensor is computed as a scalar: in a region, or as a flag, counter or size."""
    return type.rank == 0 and (b.scope.scalar or without_sign(type.element) in (I1, I32, I64))


def stored(element: Type) -> Type:
    """The integer that holds a quantized element; any other element as it is."""
    return element.storage if isinstance(element, QuantizedType) else element


def accumulator_for(element: Type) -> Type:
    """Sums of narrow floats are kept in f32, as XLA's are."""
    return F32 if isinstance(element, FloatType) and element.width < 32 else element


def converted_to(b: Builder, source: Value, old: Type, new: Type) -> Value:
    """Converts a tensor's elements. `old` is their type before they became signless."""
    if old is new:
        return source

    def element(x: Scalar, _: Scalar) -> Scalar:
        if isinstance(new, QuantizedType):
            return from_real(convert(to_real(x.viewed_as(old)), new.expressed), new)
        return convert(x, new)

    body = cached_body(b, ("convert", old, new), [stored(old), stored(new)], element)
    return b.map([source], stored(new), body)


def requantized(
    b: Builder, old: Sequence[Value], new: Sequence[Value], region: Region
) -> tuple[list[Value], list[Value], list[Type]]:
    """Converts a reduction's inputs and initial values to the quantized types of its region.

    Also gives the types in which the inputs are then stored.
    """
    values, elements = [], []
    for typed, value, argument in zip(old, new, region.args, strict=True):
        own, wanted = typed.type.element, argument.type.element
        element = wanted if isinstance(wanted, QuantizedType) else own
        values.append(converted_to(b, value, own, element))
        elements.append(stored(element))
    count = len(values) // 2
    return values[:count], values[count:], elements[:count]


def adapt_shape(b: Builder, value: Value, type: Type) -> Value | None:
    """Casts a rule's result to the declared type, which may have more or fewer static sizes."""
    own = value.type
    is_like = own.__class__ is type.__class__ and own.element is type.element
    fits = is_like and compatible_shapes(own.shape, type.shape)
    return checked_cast(b, value, type) if fits else None


def checked_cast(b: Builder, value: Value, type: Type) -> Value:
    """Casts a tensor, and checks at run time each size that is static only in `type`."""
    for axis, (own, declared) in enumerate(zip(value.type.shape, type.shape, strict=True)):
        if own == DYNAMIC != declared:
            message = f"a tensor does not have the declared shape of {type}"
            b.check(equal(b.dim(value, axis), declared), message)
    return b.cast(value, type)


def cached_body(
    b: Builder,
    key: Hashable,
    types: Sequence[Type],
    function: Callable[..., Scalar | Sequence[Scalar]],
) -> Region:
    """A body for a generic, built once for each `key`, which must determine it."""
    body = BODIES.get(key)
    if body is None:
        body = share_if_possible(b.scalar_region(types, function))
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
    """A key for a region in `cached_body`.

    It is unique if the region captures values, or holds an op that a plug-in's rule must see.
    """
    rules = (rule for op in region.skim() for rule in lowerings[type(op)])
    is_unique = any(rule.benefit >= ABOVE_OURS for rule in rules) or region.captures()
    return object() if is_unique else structure(region)
