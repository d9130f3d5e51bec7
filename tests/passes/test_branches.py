"""Regions of several blocks, and their raising to `scf`."""

import random

import numpy as np
import oracles
import pytest
from support import run_text

import hlo_frontend as hf

T = "tensor<ui32>"


def random_flow(seed):
    """A function's text, and the same in Python. Each block spends fuel, so that it ends.

    Blocks read values of their dominators directly, and are written in a shuffled order.
    """
    rng, size = random.Random(seed), 7
    targets = [
        [rng.randrange(i + 1, size + 1) for _ in range(rng.randint(1, 3))] for i in range(size)
    ]
    dominators = {0: {0}}
    for i in range(size):
        for x in targets[i] if i in dominators else ():
            dominators[x] = dominators.get(x, dominators[i] | {x}) & (dominators[i] | {x})
    blocks = sorted(dominators.keys() - {size})
    reads = {i: rng.choice(sorted(dominators[i])) for i in blocks}
    backs = {i: rng.choice(sorted(dominators[i])) for i in blocks if rng.random() < 0.5}
    texts = [f"^b{size}(%r: {T}, %left: i32):\n return %r : {T}"]
    for i in blocks:
        edges = [f"^b{x}(%{'yx'[n % 2]}{i}, %g{i} : {T}, i32)" for n, x in enumerate(targets[i])]
        end = [
            f"cf.br {edges[0]}",
            f"cf.cond_br %odd{i}, {edges[0]}, {edges[-1]}",
            f"cf.switch %k{i} : i32, [default: {edges[0]},"
            f" 1: {edges[len(edges) // 2]}, 2: {edges[-1]}]",
        ][len(edges) - 1]
        if i in backs:
            again = f"^b{backs[i]}(%y{i}, %g{i} : {T}, i32)"
            end = f"cf.cond_br %more{i}, {again}, ^on{i}\n^on{i}:\n{end}"
        texts.append(f"""^b{i}(%x{i}: {T}, %f{i}: i32):
          %c{i} = stablehlo.constant dense<{2 * i + 3}> : {T}
          %m{i} = stablehlo.multiply %x{i}, %c{i} : {T}
          %y{i} = stablehlo.add %m{i}, %c{reads[i]} : {T}
          %g{i} = arith.subi %f{i}, %one : i32
          %k{i} = arith.andi %g{i}, %three : i32
          %odd{i} = arith.trunci %g{i} : i32 to i1
          %more{i} = arith.cmpi sgt, %g{i}, %three : i32
          {end}""")
    rng.shuffle(texts)

    def expected(x, fuel, i=0):
        while i < size:
            y, fuel = (x * (2 * i + 3) + 2 * reads[i] + 3) % 2**32, fuel - 1
            n = [0, 1 - fuel % 2, fuel % 4 % 3][len(targets[i]) - 1]
            x, i = (y, backs[i]) if i in backs and fuel > 3 else ((y, x)[n % 2], targets[i][n])
        return x

    body = "\n".join(texts)
    return (
        expected,
        f"""func.func @main(%x: {T}, %fuel: i32) -> {T} {{
      %one = arith.constant 1 : i32
      %three = arith.constant 3 : i32
      cf.br ^b0(%x, %fuel : {T}, i32)
      {body} }}""",
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_flow_gives_what_its_branches_do(seed):
    expected, text = random_flow(seed)
    printed = hf.opt(text, generic=seed % 2 == 0)
    assert hf.opt(printed) == hf.opt(text)
    assert "cf." not in hf.opt(text, "lift-cf-to-scf").replace("scf.", "")
    program = hf.lower(hf.parse(printed)).compile("numpy" if seed else "native")
    for fuel in range(0, 14):
        assert program(np.uint32(5), np.int32(fuel))[0] == expected(5, fuel)


COUNTED = """func.func @main(%n: i32, %x: tensor<?xf32>) -> tensor<?xf32> {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  cf.br ^test(%zero, %x : i32, tensor<?xf32>)
^test(%i: i32, %y: tensor<?xf32>):
  %more = arith.cmpi slt, %i, %n : i32
  cf.cond_br %more, ^body, ^done
^body:
  %z = arith.addf %y, %y : tensor<?xf32>
  %j = arith.addi %i, %one : i32
  cf.br ^test(%j, %z : i32, tensor<?xf32>)
^done:
  return %y : tensor<?xf32>
}"""


def test_a_plain_loop_needs_no_branch_inside():
    assert "scf.if" not in hf.opt(COUNTED, "lift-cf-to-scf")
    assert run_text(COUNTED, np.int32(3), np.float32([1, 2]), engine="native")[0].tolist() == [
        8,
        16,
    ]


@pytest.mark.oracle
def test_stock_mlir_takes_the_raised_loop():
    oracles.mlir_opt(hf.lower(hf.parse(COUNTED), target="upstream"))


def test_a_chain_of_early_exits_may_be_longer_than_the_limit_on_nesting():
    steps = "".join(
        f"""%c{i} = arith.constant {i} : i32
        %d{i} = arith.addi %c{i}, %n : i32
        %p{i} = arith.cmpi eq, %c{i}, %n : i32
        cf.cond_br %p{i}, ^out(%d{i} : i32), ^b{i}\n^b{i}:\n"""
        for i in range(80)
    )
    end = "cf.br ^out(%d20 : i32)\n^out(%r: i32):\nreturn %r : i32"
    program = hf.lower(hf.parse(f"func.func @main(%n: i32) -> i32 {{\n{steps}{end} }}")).compile(
        "numpy"
    )
    assert [program(np.int32(n))[0] for n in (3, 75, 100)] == [6, 150, 120]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("cf.cond_br %p, ^a, ^b\n^a: cf.br ^b\n^b: cf.br ^a", "irreducible"),
        ("cf.br ^a\n^a: cf.br ^a", "ever returns"),
        ("cf.br ^nowhere", "is named '\\^nowhere'"),
        ("cf.br ^a\n^a: cf.br ^a\n^a: return", "redefinition of the block"),
        ("cf.br ^a\n^a(%x: i1): return", "successor operands"),
        ("cf.br ^a\n^a:", "empty block"),
        ("cf.br ^a\n^a: return %p : i1", "yielded values"),
        (
            "cf.cond_br %p, ^a, ^b\n^a: %q = arith.xori %p, %p : i1\ncf.br ^b\n"
            '^b: cf.assert %q, "no"\nreturn',
            "not defined on every path",
        ),
    ],
)
def test_bad_flow_is_refused(body, message):
    with pytest.raises(hf.Error, match=message):
        hf.lower(hf.parse(f"func.func @main(%p: i1) {{\n{body}\n}}"))
