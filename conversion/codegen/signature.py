"""A function's types as those of the arrays that its callers see."""

from attrs import evolve

from conversion.dialects import memref
from conversion.dialects.func import Func
from conversion.interfaces import shaped
from conversion.ir import Value
from conversion.rewrite.signatures import original_signature, writable_arguments
from conversion.runtime.signature import ArraySpec, Signature


def signature_of(function: Func) -> Signature:
    types = original_signature(function)
    arguments = map(ArraySpec.of, types.inputs, function.argument_names)
    results = map(ArraySpec.of, types.results, function.result_names)
    return Signature(function.symbol, tuple(arguments), tuple(results))


def with_donations(signature: Signature, bufferized: Func) -> Signature:
    donated, homes = writable_arguments(bufferized), result_homes(bufferized)
    arguments = (x._replace(is_donated=i in donated) for i, x in enumerate(signature.arguments))
    results = (x._replace(in_argument=homes.get(i)) for i, x in enumerate(signature.results))
    return evolve(signature, arguments=tuple(arguments), results=tuple(results))


def result_homes(bufferized: Func) -> dict[int, int]:
    """Maps each result that is left in a donated argument to that argument's position."""
    donated = {bufferized.body.args[i]: i for i in writable_arguments(bufferized)}
    wholes = enumerate(map(whole_of, bufferized.body.yielded))
    return {position: donated[whole] for position, whole in wholes if whole in donated}


def whole_of(value: Value) -> Value:
    """Looks through reshapes and casts, to the memref that they view."""
    while isinstance(value.producer, shaped.Reshape | memref.Cast):
        value = value.producer.source
    return value
