"""Loops and branches on which devices may disagree."""

import numpy as np
import pytest
from device_texts import all_reduce, in_module, numbers
from support import run_text

import hlo_frontend as hf

X, GROUPS = numbers(4, 2), [[0, 1], [2, 3]]
SUMS = X + X[[1, 0, 3, 2]]

CASE = f"""func.func @main(%i: tensor<i32>, %x: tensor<2xf32>) -> tensor<2xf32> {{
  %r = "stablehlo.case"(%i) ({{
    stablehlo.return %x : tensor<2xf32>
  }}, {{
    %n = stablehlo.negate %x : tensor<2xf32>
    stablehlo.return %n : tensor<2xf32>
  }}, {{
    %t = {all_reduce("%x", GROUPS)}
    stablehlo.return %t : tensor<2xf32>
  }}) : (tensor<i32>) -> tensor<2xf32>
  return %r : tensor<2xf32> }}"""

LOOP = f"""func.func @main(%n: tensor<i32>, %x: tensor<2xf32>) -> tensor<2xf32> {{
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %y = %x) : tensor<i32>, tensor<2xf32> cond {{
    %c = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }} do {{
    %j = stablehlo.add %i, %one : tensor<i32>
    %t = {all_reduce("%y", GROUPS)}
    stablehlo.return %j, %t : tensor<i32>, tensor<2xf32>
  }}
  return %r#1 : tensor<2xf32> }}"""


def test_devices_may_part_where_they_exchange_nothing(engine):
    [found] = run_text(in_module(CASE, 1, 4), np.int32([1, 0, 2, -7]), X, engine=engine)
    np.testing.assert_array_equal(found, [-X[0], X[1], SUMS[2], SUMS[3]])


def test_each_group_may_stay_in_a_loop_for_its_own_time(engine):
    [found] = run_text(in_module(LOOP, 1, 4), np.int32([0, 0, 3, 3]), X, engine=engine)
    np.testing.assert_array_equal(found, [*X[:2], *4 * SUMS[2:]])


@pytest.mark.parametrize(("text", "what"), [(CASE, "branch"), (LOOP, "loop")], ids=["case", "loop"])
def test_a_device_that_leaves_its_group_waiting_stops_the_run(text, what, engine):
    program = hf.lower(hf.parse(in_module(text, 1, 4))).compile(engine)
    with pytest.raises(hf.Error, match=f"devices that exchange data inside a {what} must all"):
        program(np.int32([2, 2, 2, 1]), X)


def test_devices_that_are_sure_to_agree_share_one_loop_and_need_no_check():
    text = in_module(LOOP.replace("LT, %i, %n", "LT, %i, %one"), 1, 4)
    lowered = str(hf.lower(hf.parse(text)))
    assert (lowered.count("scf.while") + lowered.count("scf.for"), lowered.count("assert")) == (
        1,
        0,
    )
