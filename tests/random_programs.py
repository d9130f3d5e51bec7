"""A generator of random well-typed programs: chains of ops with random dimension numbers.

Every value is a small whole number, which each dtype holds exactly. So no rounding can flip a
comparison further down the chain, and any difference from JAX is a fault.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st
from jax import lax

DTYPES = ["float32", "int32", "uint8", "int8", "bfloat16", "float16", "uint32", "complex64", "bool"]
REAL = [name for name in DTYPES if name != "complex64"]
NUMBERS = DTYPES[:-1]
POOL, LARGEST, HIGHEST_RANK = 4096, 400, 4
STEPS = []


def step(*dtypes, rank=0):
    """Registers `function(chain, x)`, for these dtypes and at least this rank."""

    def register(function):
        STEPS.append((function, dtypes or DTYPES, rank))
        return function

    return register


class Chain:
    def __init__(self, random, pool):
        self.random, self.pool, self.earlier = random, pool, []
        self.number, self.choice = random.randint, random.choice

    def numbers(self, low, high, count):
        return tuple(self.number(low, high) for _ in range(count))

    def pairs(self, low, high, count):
        return [self.numbers(low, high, 2) for _ in range(count)]

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def some(self, items):
        return self.shuffled(items)[: self.number(0, len(items))]

    def fresh(self, shape, dtype):
        """Numbers from -2 to 5, out of the program's second argument."""
        start = self.number(0, 99)
        flat = jnp.resize(self.pool[start:], math.prod(shape))
        return small(flat.reshape(shape), dtype)

    def like(self, x):
        alike = [y for y in self.earlier if (y.shape, y.dtype) == (x.shape, x.dtype)]
        return self.choice(alike) if alike and self.number(0, 1) else self.fresh(x.shape, x.dtype)

    def apply(self, x):
        function, dtypes, rank = self.choice(STEPS)
        x = x.ravel()[: LARGEST // 2].reshape(-1, 2) if x.size > LARGEST else x
        x = x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:]) if x.ndim > HIGHEST_RANK else x
        x = x.reshape((1,) * (rank - x.ndim) + x.shape)
        if x.dtype.name not in dtypes:
            x = small(x, self.choice(dtypes))
        self.earlier.append(x)
        return small(function(self, x))

    def inner(self):
        """For a region, which may read the pool but must not leak its values."""
        return Chain(self.random, self.pool)

    def combiner(self, dtype):
        """An associative op, with its neutral element."""
        if dtype == "bool":
            return self.choice([(lax.bitwise_or, np.False_), (lax.bitwise_and, np.True_)])
        options = [(lax.add, 0), (lambda a, b: b + a + 0 * b, 0)]
        if jnp.issubdtype(dtype, jnp.floating):
            options += [(lax.max, -np.inf), (lax.min, np.inf)]
        elif jnp.issubdtype(dtype, jnp.integer):
            options += [(lax.max, jnp.iinfo(dtype).min), (lax.mul, 1), (lax.bitwise_xor, 0)]
        function, neutral = self.choice(options)
        return function, np.array(neutral, dtype)


def small(x, dtype=None):
    """Floats are held to what sums of their products keep exact; integers may wrap."""
    dtype = jnp.dtype(dtype or x.dtype)
    if x.dtype.kind == "c":
        parts = small(x.real), small(x.imag)
        return lax.complex(*parts) if dtype.kind == "c" else parts[0].astype(dtype)
    x = x.astype(dtype.type(0).real.dtype if dtype.kind == "c" else dtype)
    return (jnp.clip(x, -3, 3) if jnp.issubdtype(x.dtype, jnp.floating) else x).astype(dtype)


@step()
def convert(c, x):
    return small(x, c.choice(DTYPES))


@step(*NUMBERS)
def arithmetic(c, x):
    return c.choice([lax.add, lax.sub, lax.mul])(x, c.like(x))


@step("int32", "uint8", "int8", "uint32")
def integer_arithmetic(c, x):
    shifts = lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical
    counts = lambda a, b: lax.clz(a) + lax.population_count(b)  # noqa: E731
    return c.choice([lax.div, lax.rem, lax.bitwise_xor, counts, *shifts])(x, c.like(x))


@step(*REAL)
def choose(c, x):
    return jnp.where(c.choice([lax.lt, lax.ge, lax.eq])(x, c.like(x)), c.like(x), x)


@step()
def transpose(c, x):
    return lax.rev(x, c.some(range(x.ndim))).transpose(c.shuffled(range(x.ndim)))


@step()
def reshape(c, x):
    sizes, cut = c.shuffled([*x.shape, 1]), c.number(0, x.ndim)
    return x.reshape(*sizes[:cut], math.prod(sizes[cut:]))


@step()
def broadcast(c, x):
    shape = [c.number(1, 3) if size == 1 else size for size in x.shape]
    shape.insert(added := c.number(0, x.ndim), c.number(1, 3))
    wide = lax.broadcast_in_dim(x, shape, [i for i in range(len(shape)) if i != added])
    return jnp.where(lax.broadcasted_iota("int32", shape, added) == 1, c.like(wide), wide)


@step()
def pad_and_slice(c, x):
    config = [(c.number(-min(1, n), 2), c.number(0, 2), c.number(0, 1)) for n in x.shape]
    x = lax.pad(x, c.fresh((), x.dtype), config)
    return lax.slice(x, [c.number(0, n // 2) for n in x.shape], x.shape, c.numbers(1, 3, x.ndim))


@step(rank=1)
def concatenate(c, x):
    return lax.concatenate([c.like(x), x], c.number(0, x.ndim - 1))


@step()
def move_window(c, x):
    starts = [list(c.fresh((x.ndim,), c.choice(["int32", "uint8"]))) for _ in range(2)]
    window = lax.dynamic_slice(x, starts[0], [c.number(min(1, n), n) for n in x.shape])
    return lax.dynamic_update_slice(c.like(x), window, starts[1])


@step()
def reduce(c, x):
    function, neutral = c.combiner(x.dtype)
    return lax.reduce(x, neutral, function, c.some(range(x.ndim))[:2])


@step(*REAL, rank=1)
def order(c, x):
    axis = c.number(0, x.ndim - 1)
    if x.shape[axis] and c.number(0, 1):
        return c.choice([jnp.argmax, jnp.argmin])(x, axis)
    return lax.sort((x, c.like(x), c.fresh(x.shape, "int8")), axis, num_keys=c.number(1, 2))[2]


@step("int32", "uint8", "int8", rank=1)
def top_k(c, x):
    return lax.top_k(x, c.number(min(1, x.shape[-1]), x.shape[-1]))[c.number(0, 1)]


@step(*NUMBERS[:-1], rank=1)
def running_total(c, x):
    function = c.choice([lax.cumsum, lax.cummax, lax.cummin])
    return function(x, c.number(0, x.ndim - 1), reverse=bool(c.number(0, 1)))


@step(rank=1)
def reduce_window(c, x):
    function, neutral = c.combiner(x.dtype)
    sizes, strides, *dilations = (c.numbers(1, 2, x.ndim) for _ in range(4))
    padding = c.pairs(0, 2, x.ndim)
    return lax.reduce_window(x, neutral, function, sizes, strides, padding, *dilations)


@step("float32", "bfloat16", rank=1)
def pooling_gradient(c, x):
    window = c.numbers(1, 3, x.ndim), c.numbers(1, 2, x.ndim), c.choice(["SAME", "VALID"])
    pooled, back = jax.vjp(lambda x: lax.reduce_window(x, -np.inf, lax.max, *window), x)
    return back(c.like(pooled))[0]


@step(*NUMBERS)
def dot(c, x):
    shared = c.some(range(x.ndim))
    cut, places = c.number(max(0, len(shared) - 1), len(shared)), c.shuffled(range(len(shared) + 1))
    cut = cut if x.dtype.itemsize == 2 else c.number(0, len(shared))  # sums stay below 256
    sizes = dict(zip(places, [*(x.shape[axis] for axis in shared), c.number(1, 5)], strict=True))
    other = c.fresh([sizes[axis] for axis in sorted(sizes)], x.dtype)
    return lax.dot_general(x, other, ((shared[cut:], places[cut:-1]), (shared[:cut], places[:cut])))


@step("float32", "int32", "int8", "complex64", rank=3)
def convolution(c, x):
    spatial, dims = x.ndim - 2, [tuple(c.shuffled(range(x.ndim))) for _ in range(3)]
    batch, features = (x.shape[axis] for axis in dims[0][:2])
    by_batch = c.number(0, 1)
    split = batch if by_batch else features
    groups = c.choice([n for n in (1, 2, 3, split) if n and split % n == 0])
    sizes = groups * c.number(1, 2), features // (1 if by_batch else groups)
    placed = sorted(zip(dims[1], sizes + c.numbers(1, 3, spatial), strict=True))
    strides, *dilations = (c.numbers(1, 2, spatial) for _ in range(3))
    padding = [(c.number(-min(1, x.shape[axis]), 2), c.number(0, 2)) for axis in dims[0][2:]]
    return lax.conv_general_dilated(
        x,
        c.fresh([size for _, size in placed], x.dtype),
        strides,
        padding,
        *dilations,
        lax.ConvDimensionNumbers(*dims),
        *((1, groups) if by_batch else (groups, 1)),
    )


def _indexing(c, x):
    """Indices, the sizes of a window, the shape of all windows, and the dimension numbers."""
    batched, *others = c.shuffled(range(x.ndim))
    batched, others = ([batched], others) if others and c.number(0, 1) else ([], [batched, *others])
    indexed, collapsed = c.some(others) or others, sorted(c.some(others))
    sizes = [1 if i in collapsed + batched else c.number(1, n) for i, n in enumerate(x.shape)]
    shape = [*c.numbers(1, 3, c.number(0, 1)), *(x.shape[axis] for axis in batched)]
    indices = c.fresh([*shape, len(indexed)], c.choice(["int32", "uint8", "int8"]))
    index_batch, kept = [len(shape) - 1] * len(batched), sorted(set(others) - set(collapsed))
    window = sorted(c.shuffled(range(len(shape) + len(kept)))[: len(kept)])
    for place, axis in zip(window, kept, strict=True):
        shape.insert(place, sizes[axis])
    return indices, sizes, shape, map(tuple, (window, collapsed, indexed, batched, index_batch))


@step(rank=1)
def gather(c, x):
    if not x.size:
        return x
    indices, sizes, _, dims = _indexing(c, x)
    return lax.gather(x, indices, lax.GatherDimensionNumbers(*dims), sizes, mode="clip")


@step(*NUMBERS[:-1], rank=1)
def scatter(c, x):
    if not x.size:
        return x
    indices, _, shape, dims = _indexing(c, x)
    function = c.choice([lax.scatter_add, lax.scatter_max, lax.scatter_min, lax.scatter_sub])
    updates, mode = c.fresh(shape, x.dtype), c.choice(["drop", "clip"])
    return function(x, indices, updates, lax.ScatterDimensionNumbers(*dims), mode=mode)


def _refitted(y, x):
    return jnp.resize(small(y, x.dtype), x.shape)


@step()
def loop(c, x):
    count = c.fresh((), "int32")
    return lax.fori_loop(0, count, lambda _, y: _refitted(c.inner().apply(y), x), x)


@step()
def branch(c, x):
    branches = [lambda y: y, lambda y: _refitted(c.inner().apply(y), x), lambda _: x]
    return lax.switch(c.fresh((), "int32"), c.shuffled(branches), c.like(x))


@step(rank=1)
def scan(c, x):
    def body(carry, row):
        return _refitted(c.inner().apply(row), carry), carry

    return lax.scan(body, c.fresh(x.shape[1:], x.dtype), x, reverse=bool(c.number(0, 1)))[1]


@step(rank=1)
def mapped(c, x):
    return jax.vmap(c.inner().apply, c.number(0, x.ndim - 1))(x)


@st.composite
def programs(draw):
    """A closed jaxpr, and its arguments."""
    random = draw(st.randoms(use_true_random=True))
    shape = draw(st.lists(st.sampled_from([3, 2, 4, 1, 5, 3, 2, 4, 9, 0]), max_size=3))
    rng, length = np.random.default_rng(random.getrandbits(32)), draw(st.integers(2, 6))
    x = rng.integers(0, 4, shape).astype(draw(st.sampled_from(DTYPES)))
    args = x, rng.integers(-2, 6, POOL, np.int32)

    def function(x, pool):
        chain = Chain(random, pool)
        for _ in range(length):
            x = chain.apply(x)
        return x, chain.choice(chain.earlier)

    return jax.make_jaxpr(function)(*args), args
