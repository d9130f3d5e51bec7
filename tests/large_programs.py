"""Random programs on arrays so large that the native engine uses its threads, tiles and strips.

A program's main value keeps the same three axes, in any order, so it can be traced with any of them
symbolic. Values are small whole numbers, whose sums are exact in any order. After each step they
are wrapped, not clipped, so that one lost or repeated term still shows in the result.
"""

import math
from random import Random
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# Around the width of a vector, a transposed tile, a part of a scan, a panel and a block of a sum.
SHORT = 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65
MEDIUM = 96, 127, 129, 256, 257, 511, 513, 1023, 1024, 1025, 2049
LONG = 4097, 5120, 8191, 8193, 16_385, 32_769, 40_000
MOST_ELEMENTS = 1_200_000
DTYPES = "float32", "float32", "float32", "int32", "int8", "bfloat16"
STEPS = []


def step(function):
    STEPS.append(function)
    return function


class Chain:
    """`axes` tells which axis of the arguments each axis of the main value is."""

    def __init__(self, random, theme, other, weights):
        self.random, self.choice, self.axes = random, random.choice, [0, 1, 2]
        self._theme, self._other, self._weights = theme, other, weights

    def axis(self):
        return self.choice(self._theme.axes)

    def some_axes(self):
        return tuple(sorted({self.axis() for _ in range(self.choice([1, 2, 4]))}))

    def like(self, x):
        return self._other.transpose(self.axes).astype(x.dtype)

    def weights(self, axis, dtype):
        """A matrix with a row for each index of an axis."""
        return self._weights[self.axes[axis]].astype(dtype)

    def apply(self, x):
        return wrapped(self.choice(self._theme.steps)(self, x), x.dtype)


def wrapped(x, dtype):
    return (lax.rem(x.astype(np.int32), np.int32(5)) - 1).astype(dtype)


def wide(x):
    return x.astype(np.int32 if jnp.issubdtype(x.dtype, jnp.integer) else np.float32)


def product(equation, x, y):
    return wrapped(jnp.einsum(equation, wide(x), wide(y)), x.dtype)


@step
def arithmetic(c, x):
    return c.choice([lax.add, lax.mul, lax.max])(x, c.like(x))


@step
def transpose(c, x):
    order = c.random.sample(range(3), 3)
    c.axes = [c.axes[axis] for axis in order]
    return (lax.rev(x, [c.axis()]) if c.choice([0, 0, 1]) else x).transpose(order)


@step
def shift(c, x):
    axis, by = c.axis(), c.choice([1, 3, 17])
    padded = lax.pad(x, x.dtype.type(2), [(by * (i == axis), 0, 0) for i in range(3)])
    return lax.slice_in_dim(padded, 0, x.shape[axis], axis=axis) + x


@step
def reduce(c, x):
    function, axes = c.choice([jnp.sum, jnp.sum, jnp.max]), c.some_axes()
    return function(wide(x) * wide(c.like(x)), axes, keepdims=True) + x


@step
def reduce_several(c, x):
    x, axes, second = wide(x), c.some_axes(), c.choice([lax.add, lax.max])
    starts = x.dtype.type(0), x.dtype.type(0)
    sums, others = lax.reduce(
        (x, c.like(x)), starts, lambda a, b: (a[0] + b[0], second(a[1], b[1])), axes
    )
    return jnp.expand_dims(sums + 2 * others, axes) + x


@step
def argmax(c, x):
    return jnp.argmax(x * c.like(x), c.axis(), keepdims=True) + wide(x)


@step
def through_a_matrix(c, x):
    axis = c.axis()
    weights, own = c.weights(axis, x.dtype), "abc"[axis]
    inner = "".join(c.random.sample("abc".replace(own, "k"), 3))
    return product(f"{inner},{own}k->abc", product(f"abc,{own}k->{inner}", x, weights), weights)


@step
def weight_gradient(c, x):
    """A product over two axes at once, or over one for each index of another."""
    own, other = c.random.sample("abc", 2)
    inner = "abc".replace(own, "k")
    projected = product(f"abc,{own}k->{inner}", x, c.weights("abc".index(own), x.dtype))
    kept = c.choice([f"{own}k", f"k{own}"])
    gradient = product(f"abc,{inner}->{kept}", c.like(x), projected)
    grams = product(f"{inner},{inner.replace('k', 'j')}->{other}kj", projected, projected[::-1])
    mixed = product(f"{inner},{other}kj->{inner.replace('k', 'j')}", projected, grams)
    return product(f"{inner},{kept}->abc", mixed, gradient)


@step
def convolution(c, x):
    order = tuple(c.random.sample(range(3), 3))
    feature = order[1]
    weights = c.weights(feature, x.dtype)
    kernel = jnp.stack([weights, 1 - weights, weights[::-1]])
    dims, dilation = lax.ConvDimensionNumbers(order, (2, 1, 0), order), c.choice([1, 2])
    features = lax.conv_general_dilated(
        wide(x), wide(kernel), [1], [(dilation, dilation)], [1], [dilation], dims
    )
    own = "abc"[feature]
    return product(f"{'abc'.replace(own, 'k')},{own}k->abc", wrapped(features, x.dtype), weights)


@step
def correlation(c, x):
    """The kernel is as large as the image, as in the gradient of a convolution."""
    images, kernel = (wide(y)[:, None] for y in (x, c.like(x)))
    sums = lax.conv(images.swapaxes(0, 1), kernel.swapaxes(0, 1), (1, 1), "VALID")
    edges = lax.conv_general_dilated(images, kernel[:1], (1, 1), [(1, 1), (0, 1)])
    return x + sums[0] + edges[:, :, 0, 1:] + 2 * edges[:, :, 2, :1]


@step
def window(c, x):
    x, sizes = wide(x), [c.choice([1, 1, 2, 3]) for _ in range(3)]
    function, start = c.choice([(lax.add, 0), (lax.max, -9)])
    padding = [(0, size - 1) for size in sizes]
    return lax.reduce_window(x, x.dtype.type(start), function, sizes, [1] * 3, padding)


@step
def running_total(c, x):
    return lax.cumsum(wide(x), c.axis(), reverse=c.choice([False, True]))


@step
def order(c, x):
    if c.choice([0, 1]):
        return lax.top_k(wide(x).astype(np.int32), 1)[1] + wide(x)
    return lax.sort((x, c.like(x)), c.axis(), num_keys=1)[1]


@step
def move_lines(c, x):
    axis = c.axis()
    places = abs(c.weights(axis, np.int32)[:, 0]).cumsum() // 2
    at = wide(x).at[(slice(None),) * axis + (places,)]
    return at.get(mode="clip") if c.choice([0, 1]) else at.add(wide(c.like(x)), mode="drop")


@step
def flattened(c, x):
    rows = wide(x).reshape(x.shape[0] * x.shape[1], x.shape[2])
    return (rows + rows.sum(c.choice([0, 1]), keepdims=True)).reshape(x.shape)


@step
def loop(c, x):
    function = c.choice([arithmetic, reduce, shift, through_a_matrix])
    return lax.fori_loop(0, 2, lambda _, y: wrapped(function(c, y), x.dtype), x)


class Theme(NamedTuple):
    """Left to chance, few programs would have a long float sum, and hardly any a strip."""

    steps: list
    sizes: list  # for each axis, those to choose from
    axes: list  # those of the main value that a step may work along
    dtypes: tuple = ("float32",)
    fewest_elements: int = 20_000


_ANY_SIZE = SHORT * 2 + MEDIUM * 2 + LONG * 2
_SUMS = [reduce, reduce_several, through_a_matrix, weight_gradient, correlation, running_total]
THEMES = [
    Theme(STEPS, [_ANY_SIZE] * 3, [0, 1, 2], DTYPES),
    Theme(_SUMS, [SHORT, LONG, SHORT], [0, 1, 1, 1, 2]),
    Theme([transpose, arithmetic, convolution], [SHORT + MEDIUM] * 3, [0, 1, 2], DTYPES),
    Theme(
        [reduce, through_a_matrix, shift],
        [(32, 64, 96), MEDIUM, SHORT],
        [1, 2],
        fewest_elements=2**20,
    ),
    Theme(STEPS, [_ANY_SIZE] * 3, [0, 1, 2], DTYPES),
]


def _sizes(random, theme, width, fixed=(None,) * 3):
    """Such that no value is too large, not even with `width` in place of one axis."""
    while True:
        sizes = [n or random.choice(some) for n, some in zip(fixed, theme.sizes, strict=True)]
        total = math.prod(sizes)
        largest = max(total, total // min(sizes) * width)
        if theme.fewest_elements <= total and largest <= MOST_ELEMENTS:
            return sizes


def large_program(seed):
    """A function, the specifications to export it with, and one or two lists of arguments."""
    random, rng = Random(seed), np.random.default_rng(seed)
    theme = THEMES[seed % len(THEMES)]
    width = random.choice([1, 3, 4, 8, 17] if theme.steps is _SUMS else [1, 3, 4, 8, 17, 33, 65])
    sizes, dtype = _sizes(random, theme, width), random.choice(theme.dtypes)
    is_symbolic = [seed % 2 == 0 and random.random() < 0.7 for _ in sizes]
    fixed = [None if is_free else size for is_free, size in zip(is_symbolic, sizes, strict=True)]
    length, state = random.randint(2, 3), random.getstate()

    def function(x, other, weights):
        random.setstate(state)  # each trace makes the same choices
        chain = Chain(random, theme, other, weights)
        for _ in range(length):
            x = chain.apply(x)
        return x

    def arguments(sizes):
        def numbers(*shape):
            return rng.integers(-2, 3, shape, np.int8).astype(dtype)

        return numbers(*sizes), numbers(*sizes), [numbers(size, width) for size in sizes]

    cases = [arguments(sizes)]
    if any(is_symbolic):
        cases.append(arguments(_sizes(random, theme, width, fixed)))
    names = [str(size or name) for size, name in zip(fixed, "abc", strict=True)]
    shapes = ", ".join(names), ", ".join(names), [f"{name}, {width}" for name in names]
    return function, jax.export.symbolic_args_specs(cases[0], shapes), cases
