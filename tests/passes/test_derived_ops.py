"""The ops of arith and math that the engines run through others, against Python's integers."""

from itertools import product

import numpy as np
import pytest
from support import evaluate, one_op, tensor

import hlo_frontend as hf


def ceil_divide(a, b):
    return -(-a // b)


def power(a, b, modulus):
    return pow(a, b, modulus) if b >= 0 else a ** (b % 2) * (abs(a) == 1)


INTEGER_OPS = {
    "arith.ceildivsi": lambda a, b, m: [ceil_divide(a, b)],
    "arith.ceildivui": lambda a, b, m: [ceil_divide(a % m, b % m)],
    "math.ipowi": lambda a, b, m: [power(a, b, m)],
    "arith.mulsi_extended": lambda a, b, m: [a * b, a * b // m],
    "arith.mului_extended": lambda a, b, m: [a * b, (a % m) * (b % m) // m],
    "arith.addui_extended": lambda a, b, m: [a + b, a % m + b % m >= m],
}


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
@pytest.mark.parametrize("name", INTEGER_OPS)
def test_integer_ops(name, dtype, engine):
    limits = np.iinfo(dtype)
    pairs = list(product([limits.min + 1, -7, -2, -1, 1, 2, 3, 6, limits.max], repeat=2))
    operands, modulus = list(np.array(pairs, dtype).T), 1 << limits.bits
    expected = list(zip(*(INTEGER_OPS[name](a, b, modulus) for a, b in pairs), strict=True))
    types = [
        tensor(np.zeros(len(pairs), bool if x[0].__class__ is bool else dtype)) for x in expected
    ]
    found = evaluate(hf.parse(one_op(name, operands, types)), *operands, engine=engine)
    for ours, exact in zip(found, expected, strict=True):
        assert [int(x) % modulus for x in ours] == [x % modulus for x in exact]


X = np.float32([-np.inf, -2, -0.0, 1e-40, 0.5, 3, np.inf, np.nan])
N = np.int32([3, 3, -1, 0, -2, 2, -1, 0])
LOW, HIGH = np.full_like(X, -1), np.full_like(X, 1)

FLOAT_OPS = {
    "math.isnan": ([X], lambda: [np.isnan(X)]),
    "math.isinf": ([X], lambda: [np.isinf(X)]),
    "math.isfinite": ([X], lambda: [np.isfinite(X)]),
    "math.isnormal": ([X], lambda: [np.isin(X, [-2, 0.5, 3])]),
    "math.sincos": ([X], lambda: [np.sin(X), np.cos(X)]),
    "math.clampf": ([X, LOW, HIGH], lambda: [np.clip(X, LOW, HIGH)]),
    "math.fpowi": ([X, N], lambda: [X ** N.astype("f")]),
}


@pytest.mark.parametrize("name", FLOAT_OPS)
def test_float_ops(name, engine):
    operands, reference = FLOAT_OPS[name]
    with np.errstate(all="ignore"):
        expected = reference()
    module = hf.parse(one_op(name, operands, list(map(tensor, expected))))
    for ours, theirs in zip(evaluate(module, *operands, engine=engine), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, strict=True)
