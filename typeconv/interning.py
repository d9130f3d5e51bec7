"""Interning: equal immutable values are one object, so comparing and hashing cost nothing."""

from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

import attrs

from typeconv.caching import recent

_instances: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
_lock = Lock()


def _field_values(instance: Any) -> tuple[Any, ...]:
    return tuple([getattr(instance, field.name) for field in attrs.fields(type(instance))])


class _Interning(type):
    @recent
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        # Two spellings of a call, such as with and without a default, must also give one object.
        instance = super().__call__(*args, **kwargs)
        with _lock:
            return _instances.setdefault((cls, *_field_values(instance)), instance)


class Interned(metaclass=_Interning):
    """The base of attrs classes declared with `@frozen(eq=False)` whose fields are hashable."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), _field_values(self)
