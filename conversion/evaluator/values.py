"""How the evaluator holds elements, tensors and buffers."""

from __future__ import annotations

from typing import Any

import numpy as np

from conversion.runtime.arrays import Array, dtype_of
from typeconv import IntegerType, QuantizedType, Type
from typeconv.caching import recent
from typeconv.rules import without_sign

Index = Any  # whatever NumPy takes between brackets


class Undefined(Exception):
    """An op has undefined behaviour. The message completes "the op ..."."""


def require_defined(condition: Any, message: str) -> None:
    if not (condition.all() if isinstance(condition, np.ndarray) else condition):
        raise Undefined(message)


@recent
def held_dtype(element: Type) -> np.dtype[Any]:
    """The dtype in which the evaluator holds elements.

    Integers are signed, and those narrower than a byte are `int8`.
    """
    if isinstance(element, QuantizedType):
        element = element.storage
    is_narrow = isinstance(element, IntegerType) and 1 < element.width < 8
    return np.dtype(np.int8) if is_narrow else dtype_of(without_sign(element))


def to_held(array: Array, element: Type) -> Array:
    if isinstance(element, QuantizedType):
        element = element.storage
    return array.view(dtype_of(without_sign(element))).astype(held_dtype(element), copy=False)


def from_held(array: Array, element: Type) -> Array:
    """Copies held elements to a new array of the element's own dtype."""
    if isinstance(element, QuantizedType):
        element = element.storage
    return np.array(array, dtype_of(without_sign(element)), order="C").view(dtype_of(element))


class Container:
    """Elements, and which of them have been written (`None` for all)."""

    __slots__ = ("_data", "_defined", "shape")

    def __init__(self, data: Array, defined: Array | None = None) -> None:
        self._data, self._defined, self.shape = data, defined, data.shape

    def contents(self) -> tuple[Array, Array | None]:
        """The elements, and the mask of those written. The caller may keep views of both."""
        return self._data, self._defined

    def read(self) -> Array:
        data, defined = self.contents()
        require_defined(defined is None or defined, "reads an element that was never written")
        return data

    def read_at(self, index: Index) -> Any:
        data, defined = self._peek()
        require_defined(
            defined is None or defined[index], "reads an element that was never written"
        )
        return data[index]

    def window(self, index: Index) -> Container:
        data, defined = self.contents()
        return type(self)(data[index], None if defined is None else defined[index])

    def reshaped(self, shape: list[int]) -> Container:
        data, defined = self.contents()
        return type(self)(data.reshape(shape), None if defined is None else defined.reshape(shape))

    def written(self, index: Index, values: Any, defined: Array | None = None) -> Container:
        """The container with some elements replaced."""
        self._data[index] = values
        if self._defined is not None:
            self._defined[index] = True if defined is None else defined
        return self

    def _peek(self) -> tuple[Array, Array | None]:
        return self._data, self._defined


class Buffer(Container):
    """A memref: it changes in place, and its windows are views."""

    __slots__ = ()


class Tensor(Container):
    """An immutable tensor whose small updates do not copy it.

    An update takes over the storage, and leaves the old tensor what it needs to undo the change.
    """

    __slots__ = ("_undo", "is_exclusive")

    def __init__(
        self, data: Array, defined: Array | None = None, *, is_exclusive: bool = False
    ) -> None:
        super().__init__(data, defined)
        self.is_exclusive = is_exclusive  # nothing else sees the storage
        self._undo: tuple[Tensor, Index, Any, Any] | None = None

    def contents(self) -> tuple[Array, Array | None]:
        contents = self._peek()
        self.is_exclusive = False
        return contents

    def window(self, index: Index) -> Container:
        data, defined = self._peek()
        if not self.is_exclusive:
            return super().window(index)
        return Tensor(data[index].copy(), None if defined is None else defined[index].copy())

    def written(self, index: Index, values: Any, defined: Array | None = None) -> Container:
        data, mask = self._peek()
        if mask is None and defined is not None:
            mask, self.is_exclusive = np.ones(self.shape, bool), False
        if self.is_exclusive and 2 * np.size(values) < data.size:
            newer = Tensor(data, mask, is_exclusive=True)
            self._undo = (
                newer,
                index,
                np.array(data[index]),
                None if mask is None else np.array(mask[index]),
            )
        else:
            newer = Tensor(
                np.array(data), None if mask is None else np.array(mask), is_exclusive=True
            )
        return Container.written(newer, index, values, defined)

    def _peek(self) -> tuple[Array, Array | None]:
        if self._undo is not None:
            steps, newest = [], self
            while newest._undo is not None:
                steps.append(newest._undo[1:])
                newest = newest._undo[0]
            self._data = newest._data.copy()
            self._defined = None if newest._defined is None else newest._defined.copy()
            self._undo, self.is_exclusive = None, True
            for index, values, defined in reversed(steps):
                Container.written(self, index, values, defined)
        return self._data, self._defined
