"""Drops the calls back into Python that a program can do without."""

from conversion.dialects.builtin import Module
from conversion.emit import Builder
from conversion.ir import Value
from conversion.rewrite.passes import register_pass
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.control import Tuple
from hlo_frontend.dialect.distributed import CreateToken, holds_token
from typeconv import TupleType, Type


@register_pass("hlo-drop-callbacks")
def drop_callbacks(module: Module) -> None:
    """Erases each callback that gives no array, such as that of `jax.debug.print`."""
    for op in module.walk():
        if isinstance(op, CustomCall) and op.is_callback and not _gives_arrays(op):
            for result in op.results:
                if result.uses:
                    result.replace_with(_stand_in(op, result.type))
            op.erase()


def _gives_arrays(op: CustomCall) -> bool:
    return any(map(_holds_array, op.result_types))


def _holds_array(type: Type) -> bool:
    if isinstance(type, TupleType):
        return any(map(_holds_array, type.members))
    return not holds_token(type)


def _stand_in(op: CustomCall, type: Type) -> Value:
    """A new token, or a tuple of them, as older releases of JAX give."""
    b = Builder.ahead_of(op)
    if isinstance(type, TupleType):
        return b.create(Tuple, [_stand_in(op, x) for x in type.members], [type]).result
    return b.create(CreateToken, (), [type]).result
