"""`remove-proven-asserts` removes checks that cannot fail, and no other."""

import random

import numpy as np
import pytest
from support import after, evaluate

import hlo_frontend as hf

START = """func.func @main(%x: tensor<?x?xf32>, %y: tensor<?xf32>, %p: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = tensor.dim %x, %c0 : tensor<?x?xf32>
  %b = tensor.dim %x, %c1 : tensor<?x?xf32>
  %n = tensor.dim %y, %c0 : tensor<?xf32>
"""


def check(name, predicate, lhs, rhs, type="index"):
    return f"""%{name} = arith.cmpi {predicate}, %{lhs}, %{rhs} : {type}
      cf.assert %{name}, "{name}"\n"""


def kept(body):
    module = after(f"{START}{body} return }}", "remove-proven-asserts")
    return [op.message for op in module.walk() if op.name == "cf.assert"]


def test_equalities_carry_over_to_products_and_reshapes():
    body = check("given", "eq", "a", "n")
    body += """%flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
      %size = tensor.dim %flat, %c0 : tensor<?xf32>
      %nb = arith.muli %b, %n : index\n"""
    body += check("follows", "eq", "size", "nb") + check("open", "eq", "b", "n")
    assert kept(body) == ["given", "open"]


def test_what_a_branch_has_checked_holds_only_in_it():
    inner = check("inner", "sge", "n", "c1") + check("again", "sgt", "n", "c0")
    assert kept(f"scf.if %p {{ {inner} }}" + check("after", "sge", "n", "c1")) == ["inner", "after"]


def test_a_cast_that_may_wrap_proves_nothing():
    narrow = (
        "%a32 = arith.index_cast %a : index to i32\n%n32 = arith.index_cast %n : index to i32\n"
    )
    checks = check("narrow", "eq", "a32", "n32", "i32") + check("wide", "eq", "a", "n")
    assert kept(narrow + checks) == ["narrow", "wide"]
    bounds = "%most = arith.constant 2147483647 : index\n"
    bounds += check("fits_a", "sle", "a", "most") + check("fits_n", "sle", "n", "most")
    assert kept(bounds + narrow + checks) == ["fits_a", "fits_n", "narrow"]


def random_checks(rng):
    """In i8, so that small arguments reach the edges where it wraps."""
    lines = [f"%v{i} = arith.index_cast %{x} : index to i8" for i, x in enumerate("abn")]
    lines += [f"%v{3 + i} = arith.constant {rng.choice([-1, 0, 1, 2, 60])} : i8" for i in range(3)]
    for i, size in enumerate("abn"):
        lines.insert(0, check(f"fits{i}", "sle", size, "most") * (rng.random() < 0.8))
    lines.insert(0, f"%most = arith.constant {rng.choice([3, 127])} : index")
    for count in range(6, 14):
        lhs, rhs, other = (f"v{rng.randrange(count)}" for _ in range(3))
        kind = rng.choice(["addi", "subi", "muli", "maxsi", "minsi"])
        lines.append(f"%v{count} = arith.{kind} %{lhs}, %{rhs} : i8")
        if rng.random() < 0.5:
            predicate = rng.choice(["sle", "sge", "sle", "sge", "eq", "slt", "sgt", "ne", "ule"])
            lines.append(check(f"t{count}", predicate, f"v{count}", other, "i8"))
    return START + "\n".join(lines) + " return }"


def first_failure(module, sizes):
    try:
        evaluate(module, np.ones(sizes[:2], "f4"), np.ones(sizes[2], "f4"), True)
    except hf.Error as error:
        return error.diagnostics[0].message
    return None


@pytest.mark.parametrize("seed", range(4))
def test_a_program_fails_at_the_same_check_as_before(seed):
    rng, removed = random.Random(seed), 0
    for _ in range(40):
        text = random_checks(rng)
        before, pruned = hf.parse(text), after(text, "remove-proven-asserts")
        removed += text.count("cf.assert") - str(pruned).count("cf.assert")
        for _ in range(15):
            sizes = [rng.choice([0, 1, 1, 2, 2, 3, 64, 127, 129]) for _ in range(3)]
            assert first_failure(pruned, sizes) == first_failure(before, sizes), (text, sizes)
    assert removed
