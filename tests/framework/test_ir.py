import itertools
import math
import random

import pytest

import hlo_frontend as hf
from conversion.dialects import arith
from conversion.ir import AffineMap, DenseElements, Region, ScalarAttr, VerificationError, verify
from conversion.ir.affine import as_expr, dim
from conversion.ir.sharing import share_if_possible
from conversion.syntax.grammar import parse_affine_map
from typeconv import F32, I32

TEXT = """
func.func @f(%x: i32, %c: i1) -> i32 {
  %0 = arith.addi %x, %x : i32
  %1 = scf.if %c -> (i32) {
    %2 = arith.muli %0, %x : i32
    scf.yield %2 : i32
  } else {
    scf.yield %0 : i32
  }
  return %1 : i32
}
"""


@pytest.fixture
def function():
    return hf.parse(TEXT).body.first


def test_a_walk_follows_the_text(function):
    names = [op.name.partition(".")[2] for op in function.walk()]
    assert names == ["func", "addi", "if", "muli", "yield", "yield", "return"]


def test_uses_follow_every_change(function):
    [x, _], [add, branch, _] = function.body.args, function.body
    multiply = branch.then.first
    assert list(x.uses) == [(add, 0), (add, 1), (multiply, 1)]
    assert branch.then.captures() == [add.result, x]
    add.replace_with([x])
    assert (add.parent, multiply.operands, x.users[0]) == (None, [x, x], multiply)
    branch.replace_with([x])
    assert x.users == [function.body.last]
    verify(function)


def test_a_clone_shares_no_value(function):
    copy = function.clone()
    values = [{x for op in f.walk() for x in op.operands} for f in (function, copy)]
    assert str(copy) == str(function) and not values[0] & values[1]


def test_the_verifier_finds_a_use_before_its_definition(function):
    add = function.body.first
    add.detach()
    function.body.insert(add, function.body.last)
    with pytest.raises(VerificationError, match=r"5:5: error: 'arith.muli' op reads a value"):
        verify(function)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ('%0 = "arith.addi"(%x) : (i32) -> i32', r"has 1 operands, but takes \(lhs, rhs\)"),
        ('"arith.addi"(%x, %x) : (i32, i32) -> ()', "has 0 results"),
        ('%0 = "arith.constant"() : () -> i32', "requires the attribute 'value'"),
        ('%0 = "arith.addi"(%x, %x) ({}) : (i32, i32) -> i32', "has 1 regions"),
        ('%0 = "tensor.dim"(%x, %x) : (i32, i32) -> index', "needs shaped type for 'source'"),
        ("%0 = arith.addf %x, %x : i32", "works on floats"),
        ("%0 = tensor.empty() : memref<4xf32>", "works on tensors, not on memref"),
        ("%0 = memref.alloc() : tensor<4xf32>", "works on memrefs, not on tensor"),
        ("return", "must be the last operation"),
        ("func.call @g() : () -> ()", "not a function of this module"),
    ],
)
def test_the_verifier_refuses(op, message):
    with pytest.raises(VerificationError, match=message):
        hf.parse(f"func.func @f(%x: i32) {{\n {op}\n return\n}}")


def test_equal_scalar_bodies_are_one_region_unless_they_capture(function):
    def body(captured=None):
        region = Region([I32], scalar=True)
        region.insert(arith.AddI([region.args[0], captured or region.args[0]], [I32]))
        region.insert(type(function.body.last)(region.first.results))
        return region

    assert share_if_possible(body()) is share_if_possible(body())
    assert not share_if_possible(body(function.body.args[0])).shared


def test_float_attributes_compare_by_bits():
    assert ScalarAttr.of(math.nan, F32) == ScalarAttr.of(math.nan, F32)
    assert ScalarAttr.of(0.0, F32) != ScalarAttr.of(-0.0, F32)


def test_equal_elements_are_stored_once():
    assert DenseElements.of([7] * 6, I32, [2, 3]) == DenseElements.of([7], I32, [2, 3])
    assert DenseElements.of([7, 7, 8], I32, [3]).values() == [7, 7, 8]


def random_expression(rng, depth):
    """An affine expression, and the same as a Python function."""
    number = rng.randint(1, 5)
    if depth == 0:
        return rng.choice(
            [(dim(number % 2), lambda p: p[number % 2]), (as_expr(-number), lambda p: -number)]
        )
    (a, f), (b, g) = (random_expression(rng, depth - 1) for _ in range(2))
    return rng.choice([
        (a + b, lambda p: f(p) + g(p)),
        (a - b, lambda p: f(p) - g(p)),
        (a * number, lambda p: f(p) * number),
        (a // number, lambda p: f(p) // number),
        (a % number, lambda p: f(p) % number),
    ])  # fmt: skip


def test_affine_expressions_keep_their_values_through_simplifying_printing_and_composing():
    rng, swap = random.Random(0), AffineMap.projection(2, [1, 0])
    for _ in range(150):
        expression, function = random_expression(rng, 3)
        affine_map = AffineMap.of(2, [expression])
        assert parse_affine_map(str(affine_map)) is affine_map
        for point in itertools.product((-3, 0, 7), repeat=2):
            assert affine_map.evaluate(point) == [function(point)]
            assert affine_map.compose(swap).evaluate(point[::-1]) == [function(point)]


def test_a_permutation_has_an_inverse():
    turn = AffineMap.projection(3, [2, 0, 1])
    assert turn.inverse().compose(turn).is_identity
    assert not AffineMap.projection(3, [0, 0, 1]).is_projected_permutation


def test_the_deepest_affine_expression_prints_and_a_division_by_zero_does_not_fold():
    deep = parse_affine_map(f"affine_map<(i) -> (i{' mod 3' * 120})>")
    assert parse_affine_map(str(deep)) is deep
    text = """func.func @f() -> index {
      %zero = arith.constant 0 : index
      %0 = affine.apply affine_map<(i, j) -> (i floordiv j)>(%zero, %zero)
      return %0 : index
    }"""
    assert "affine.apply" in hf.opt(text, "canonicalize")
