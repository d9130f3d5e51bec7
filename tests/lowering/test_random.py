import jax
import numpy as np
import pytest
import scipy.stats
from jax import lax
from support import assert_matches_symbolically, assert_text_matches, one_op, run_text, tensor

import hlo_frontend as hf

STATE = np.array([0x0123456789ABCDEF, 2**64 - 2, 7], np.uint64)  # the counter is about to carry


@pytest.mark.parametrize(("algorithm", "words"), [("THREE_FRY", 2), ("PHILOX", 2), ("PHILOX", 3)])
@pytest.mark.parametrize(
    "type", ["ui32", "3x4x2xui32", "3x5x1xui32", "7xui8", "2x3xui16", "3x3xui64"]
)
def test_bits_are_those_of_xla(algorithm, words, type, engine):
    state = STATE[:words]
    attributes = f"rng_algorithm = #stablehlo<rng_algorithm {algorithm}>"
    text = one_op(
        "stablehlo.rng_bit_generator", [state], [tensor(state), f"tensor<{type}>"], attributes
    )
    assert_text_matches(text, state, engine=engine)


@pytest.mark.parametrize("implementation", ["threefry2x32", "rbg"])
def test_symbolic_shapes(implementation, engine):
    def noisy(x):
        return x + jax.random.bits(jax.random.key(3, impl=implementation), x.shape)

    cases = [(np.zeros((n, 3), np.uint32),) for n in (1, 6)]
    assert_matches_symbolically(noisy, ("n, 3",), *cases, engine=engine)


def draw(distribution, first, second, engine):
    args = first, second, np.array([4000])
    attributes = f"rng_distribution = #stablehlo<rng_distribution {distribution}>"
    result = tensor(np.zeros(4000, first.dtype))
    return run_text(one_op("stablehlo.rng", args, result, attributes), *args, engine=engine)[0]


def test_distributions(engine):
    first, second = np.float32(-1), np.float32(3)
    assert (
        scipy.stats.kstest(draw("UNIFORM", first, second, engine), "uniform", (-1, 4)).pvalue > 1e-3
    )
    assert (
        scipy.stats.kstest(
            draw("NORMAL", first, second, engine), scipy.stats.norm(-1, 3).cdf
        ).pvalue
        > 1e-3
    )
    assert set(draw("UNIFORM", np.int8(-100), np.int8(100), engine)) == set(range(-100, 100))
    assert draw("UNIFORM", np.float16(1), np.float16(1.01), engine).max() < np.float16(1.01)


def test_each_rng_op_and_each_turn_of_a_loop_draws_other_numbers(engine):
    def draws(low):
        def pair(_):
            return [lax.rng_uniform(low, low + 1, (2,)) for _ in range(2)]

        return lax.map(lambda _: lax.map(pair, np.arange(3)), np.arange(4))

    low = np.float32(0)
    numbers = np.stack(hf.lower(draws, low).compile(engine)(low))
    assert len(np.unique(numbers)) == 2 * 4 * 3 * 2
    assert 0 <= numbers.min() < numbers.max() < 1


def test_the_stream_of_an_rng_op_does_not_depend_on_how_the_text_is_laid_out():
    staged = jax.jit(lambda low: lax.rng_uniform(low, low + 1, (4,))).lower(np.float32(0))
    texts = staged.as_text(), staged.as_text(debug_info=True), f"// a comment\n{staged.as_text()}"
    draws = (hf.lower(hf.parse(text)).compile("numpy")(np.float32(0))[0] for text in texts)
    assert len({draw.tobytes() for draw in draws}) == 1
