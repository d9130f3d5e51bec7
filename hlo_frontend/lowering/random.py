"""Counter-based random bits, laid out as XLA lays them out, and the distributions built on them.

The ciphers are those of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011).
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from math import pi
from zlib import crc32

from conversion.emit import Builder, Dim, Scalar, where
from conversion.emit import functions as f
from conversion.emit.tensors import product
from conversion.ir import AffineMap, Location, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import require
from hlo_frontend.dialect.random import ALGORITHM, Rng, RngBitGenerator
from hlo_frontend.lowering.base import lowerings
from hlo_frontend.lowering.custom_calls import Call, custom_call
from hlo_frontend.lowering.scalar.real import next_after
from hlo_frontend.lowering.sizes import dims_from
from typeconv import F32, F64, INDEX, IntegerType, Type, unsigned

U32, U64 = unsigned(32), unsigned(64)

_TURNS: ContextVar[tuple[Scalar, ...]] = ContextVar("turns", default=())
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # its multiples spread evenly over 64 bits


def _halves(x: Scalar) -> list[Scalar]:
    return [x.to(U32), (x >> 32).to(U32)]


def _whole(low: Scalar, high: Scalar) -> Scalar:
    return low.to(U64) | high.to(U64) << 32


def _threefry(key: Scalar, counter: Scalar) -> list[Scalar]:
    return threefry_words(_halves(key), _halves(counter))


def threefry_words(key: Sequence[Scalar], counter: Sequence[Scalar]) -> list[Scalar]:
    """Threefry-2x32 with 20 rounds."""
    keys = [*key, key[0] ^ key[1] ^ 0x1BD11BDA]
    x, y = (word + keys[i] for i, word in enumerate(counter))
    for turn in range(1, 6):
        for distance in (13, 15, 26, 6) if turn % 2 else (17, 29, 16, 24):
            x += y
            y = (y << distance | y >> 32 - distance) ^ x
        x, y = x + keys[turn % 3], y + keys[(turn + 1) % 3] + turn
    return [x, y]


def _philox(key: Scalar, low: Scalar, high: Scalar) -> list[Scalar]:
    """Philox-4x32 with 10 rounds."""
    first, second = _halves(key)
    words = _halves(low) + _halves(high)
    for _ in range(10):
        low_0, high_0 = _halves(words[0].to(U64) * 0xD2511F53)
        low_2, high_2 = _halves(words[2].to(U64) * 0xCD9E8D57)
        words = [high_2 ^ words[1] ^ first, low_2, high_0 ^ words[3] ^ second, low_0]
        first, second = first + 0x9E3779B9, second + 0xBB67AE85
    return words


def _advanced(low: Scalar, high: Scalar, steps: Scalar) -> list[Scalar]:
    """Adds `steps` to a 128-bit counter."""
    total = low + steps.to(U64)
    return [total, high + (total < low).to(U64)]


def _blocks(
    b: Builder, shape: Sequence[Dim], axis: int, element: Type, cipher: Callable[..., list[Scalar]]
) -> Value:
    """Runs the cipher on each row-major position. Its words lie next to each other along `axis`."""
    rank, is_wide = len(shape), element.width == 64

    def words(*_: Scalar) -> list[Scalar]:
        position = b.constant(0, INDEX)
        for loop, size in enumerate(shape):
            position = position * size + b.loop_index(loop)
        made = cipher(position.to(U64))
        made = list(map(_whole, made[::2], made[1::2])) if is_wide else made
        return [word.to(unsigned(element.width)).bitcast(element) for word in made]

    count = len(b.scalar_region([], words).yielded)
    outputs = [b.empty(shape, element)] * count
    lanes = b.generic([], outputs, [AffineMap.identity(rank)] * count, words)
    joined = b.concatenate([b.add_unit_axes(lane, [axis + 1]) for lane in lanes], axis + 1)
    return b.reshape(joined, [size * count if i == axis else size for i, size in enumerate(shape)])


def _threefry_bits(
    b: Builder, state: list[Scalar], shape: Sequence[Dim], element: Type
) -> tuple[list[Scalar], Value]:
    """The next state and the bits, by ThreeFry.

    Pairs of 32-bit words lie along the first axis of even size, or else along the longest.
    """
    key, counter, *rest = state
    sizes = [product(shape)] if element.width == 64 or not shape else list(shape)
    axis, halves = 0, sizes.copy()
    if element.width < 64:
        known = [size for size in sizes if isinstance(size, int)]
        even = [i for i, size in enumerate(known) if size % 2 == 0 and known[i] is sizes[i]]
        require(
            even or len(sizes) in (1, len(known)),
            "where THREE_FRY puts its bits depends on sizes that are not known",
        )
        axis = even[0] if even else known.index(max(known)) if known else 0
        halves[axis] = (sizes[axis] + 1) // 2
    bits = _blocks(b, halves, axis, element, lambda at: _threefry(key, counter + at))
    used = b.constant(product(halves), INDEX).to(U64)
    return [key, counter + used, *rest], b.slice_along(bits, axis, 0, sizes[axis])


def _philox_bits(
    b: Builder, state: list[Scalar], shape: Sequence[Dim], element: Type
) -> tuple[list[Scalar], Value]:
    """The next state and the bits, by Philox.

    With two words of state, the key is also the upper half of the counter.
    """
    key, low, high = [*state, state[0]][:3]
    per_block = 2 if element.width == 64 else 4
    blocks = (product(shape) + per_block - 1) // per_block
    bits = _blocks(b, [blocks], 0, element, lambda at: _philox(key, *_advanced(low, high, at)))
    following = [key, *_advanced(low, high, b.constant(blocks, INDEX))]
    return following[: len(state)], b.slice_along(bits, 0, 0, product(shape))


def _generate(
    b: Builder, algorithm: str, state: Value, shape: Sequence[Dim], element: Type
) -> list[Value]:
    if 0 in shape:
        return [state, b.empty(shape, element)]
    words = [b.extract(state, [i], U64) for i in range(state.type.size)]
    generator = _threefry_bits if algorithm == "THREE_FRY" else _philox_bits
    words, bits = generator(b, words, shape, element)
    shaped = bits if bits.type.rank == len(shape) > 1 else b.reshape(bits, shape)
    return [b.from_elements(words, [len(words)]), shaped]


@lowerings.rule(RngBitGenerator)
def bit_generator(op: RngBitGenerator, new: RngBitGenerator, b: Rewriter) -> list[Value]:
    bits = op.results[1].type
    return _generate(b, op.algorithm, new.state, bits.shape, bits.element)


@custom_call("stablehlo.dynamic_rng_bit_generator")
def dynamic_bit_generator(call: Call, b: Builder) -> list[Value]:
    (state, _), bits = call.expect(2, 2), call.result_types[1]
    require(
        state.type.shape in ((2,), (3,)) and state.type.width == 64, "its state has another type"
    )
    algorithm = ALGORITHM.decode(call.option("rng_algorithm", object))
    shape = call.shape_from(call.sources[1], bits)
    return _generate(b, algorithm, state, shape, bits.element)


@contextmanager
def in_turn(*counters: Scalar) -> Iterator[None]:
    """Mixes a loop's counters into each `rng` lowered inside, so that iterations differ."""
    token = _TURNS.set((*_TURNS.get(), *counters))
    try:
        yield
    finally:
        _TURNS.reset(token)


@lowerings.rule(Rng)
def draw(op: Rng, new: Rng, b: Rewriter) -> Value:
    """Draws from a fixed stream for each op, since a program has no hidden state."""
    element = op.result.type.element
    shape = dims_from(b, op.output_shape, new.output_shape, op.result.type.shape)
    first, second = (b.extract(x, (), element) for x in new.operands[:2])
    stream = _stream_of(op.location) if op.stream is None else op.stream

    def sample(*indices: Scalar) -> Scalar:
        position = b.constant(0, INDEX)
        for index, size in zip(indices, shape, strict=True):
            position = position * size + index
        key, turn = b.constant(stream, U64), b.constant(0, U64)
        for counter in _TURNS.get():
            turn = turn * _GOLDEN_RATIO + counter.to(U64)
        words = _philox(key, position.to(U64), turn)
        bits = _whole(*words[:2])
        if isinstance(element, IntegerType):
            span = (second - first).viewed_as(unsigned(element.width)).to(U64)
            return first + bits.rem(where(span.eq(0), 1, span)).to(element)
        real = F64 if element is F64 else F32
        low, high, digits = first.to(real), second.to(real), real.format.mantissa_bits + 1
        u, v = ((x >> 64 - digits).to(real) * 2.0**-digits for x in (bits, _whole(*words[2:])))
        if op.distribution == "NORMAL":  # by Box and Muller
            return (low + high * f.sqrt(-2 * f.log1p(-u)) * f.cos(2 * pi * v)).to(element)
        drawn = (low + (high - low) * u).to(element)
        return where(f.widened(drawn) < high, drawn, next_after(second, first))

    return b.tabulate(shape, element, sample)


def _stream_of(location: Location | None) -> int:
    if location is None:
        return 0
    return crc32(str(location.offset).encode(), _stream_of(location.caller))
