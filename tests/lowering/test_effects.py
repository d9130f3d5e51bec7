"""A custom call with a side effect runs each time that it is reached, and in order."""

import numpy as np
import pytest

import hlo_frontend as hf
from hlo_frontend import extend

T, TOKEN = "tensor<i32>", "!stablehlo.token"


@pytest.fixture
def log():
    seen = []
    with extend.scope():
        extend.custom_call("log")(lambda call, b: call.to_library("log"))

        @extend.routine("log")
        def append(inputs, outputs, options):
            seen.append(int(inputs[0]) if inputs else None)
            for output in outputs:
                output[...] = len(seen)

        yield seen


def logging(value, result=""):
    start, types = f"{result} = " if result else "", f"({T}) -> ({T * bool(result)})"
    return f"{start}stablehlo.custom_call @log({value}) {{has_side_effect = true}} : {types}"


def run(body, *arguments, engine):
    lowered = hf.lower(hf.parse(f"func.func @main(%x: {T}, %y: {T}) -> {T} {{ {body} }}"))
    assert str(hf.parse(str(lowered))) == str(lowered)
    return lowered.compile(engine)(*arguments)[0]


def test_calls_are_not_dropped_merged_or_reordered(log, engine):
    body = f"""{logging("%y", "%unused")}
      {logging("%x", "%first")}
      {logging("%x", "%second")}
      {logging("%y")}
      stablehlo.custom_call @log() {{has_side_effect = true}} : () -> ()
      %r = stablehlo.subtract %second, %first : {T}
      return %r : {T}"""
    assert run(body, 7, 8, engine=engine) == 1
    assert log == [8, 7, 7, 8, None]


def test_a_loop_and_a_branch_stay_for_their_effects_alone(log, engine):
    body = f"""%one = stablehlo.constant dense<1> : {T}
      %unused = stablehlo.while(%i = %x) : {T} cond {{
        %more = stablehlo.compare LT, %i, %y : ({T}, {T}) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      }} do {{
        "stablehlo.case"(%i) ({{
          {logging("%y", "%invariant")}
          stablehlo.return
        }}, {{
          {logging("%i")}
          stablehlo.return
        }}) : ({T}) -> ()
        %next = stablehlo.add %i, %one : {T}
        stablehlo.return %next : {T}
      }}
      return %x : {T}"""
    run(body, -1, 3, engine=engine)
    assert log == [-1, 3, 1, 2]


def test_a_call_that_hands_on_a_token_has_an_effect(log, engine):
    body = f"""%t = stablehlo.create_token : {TOKEN}
      %a:2 = stablehlo.custom_call @log(%t, %x) : ({TOKEN}, {T}) -> ({TOKEN}, {T})
      %b:2 = stablehlo.custom_call @log(%a#0, %x) : ({TOKEN}, {T}) -> ({TOKEN}, {T})
      return %x : {T}"""
    run(body, 5, 6, engine=engine)
    assert log == [5, 5]


def test_a_call_in_a_mapped_body_runs_for_each_element(log, engine):
    text = f"""func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {{
      %0 = "stablehlo.map"(%x) ({{
      ^bb0(%e: {T}):
        {logging("%e")}
        stablehlo.return %e : {T}
      }}) {{dimensions = array<i64: 0>}} : (tensor<3xi32>) -> tensor<3xi32>
      return %0 : tensor<3xi32>
    }}"""
    hf.lower(hf.parse(text)).compile(engine)(np.int32([4, 5, 6]))
    assert log == [4, 5, 6]


def test_a_call_without_an_effect_is_dropped_if_unused(log, engine):
    run(f"%0 = stablehlo.custom_call @log(%x) : ({T}) -> {T} return %x : {T}", 1, 2, engine=engine)
    assert log == []


def test_a_composite_with_a_lowering_keeps_the_effect_of_its_decomposition(log, engine):
    extend.custom_call("acme.log")(lambda call, b: call.to_library("log"))
    composite = f'stablehlo.composite "acme.log" %x {{decomposition = @outer}} : ({T}) -> {T}'
    text = f"""func.func @main(%x: {T}) -> {T} {{
      %0 = {composite}
      %1 = {composite}
      return %x : {T}
    }}
    func.func private @outer(%x: {T}) -> {T} {{
      %0 = func.call @inner(%x) : ({T}) -> {T}
      return %0 : {T}
    }}
    func.func private @inner(%x: {T}) -> {T} {{ {logging("%x")} return %x : {T} }}"""
    hf.lower(hf.parse(text)).compile(engine)(7)
    assert log == [7, 7]


def test_the_calls_of_a_large_map_come_in_order(log):
    type, count = "tensor<150000xi32>", 150000
    text = f"""func.func @main(%v: {type}) -> {type} {{
      %r = "stablehlo.map"(%v) ({{
      ^bb0(%x: {T}):
        {logging("%x", "%y")}
        stablehlo.return %y : {T}
      }}) {{dimensions = array<i64: 0>}} : ({type}) -> {type}
      return %r : {type}
    }}"""
    hf.lower(hf.parse(text)).compile()(np.arange(count, dtype=np.int32))
    assert log == list(range(count))
