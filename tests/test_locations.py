"""Passes record which lines each op is made of, and the text keeps that."""

import linecache
import re

import jax.numpy as jnp
import pytest
import workloads
from commands import in_process
from oracles import mlir_opt
from support import sample

import hlo_frontend as hf
from conversion.diagnostics.location import CallSite, Location, Merged, SourceText
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.rules import RuleSet, require
from conversion.syntax.locations import LocationPrinter
from hlo_frontend.checking.report import Culprit
from hlo_frontend.dialect.elementwise import Abs

CALLS = """
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = call @f(%x) : (tensor<4xf32>) -> tensor<4xf32> loc("m.py":1:1)
  %1 = call @f(%y) : (tensor<4xf32>) -> tensor<4xf32> loc("m.py":2:1)
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}
func.func private @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.negate %x : tensor<4xf32> loc("m.py":8:1)
  %1 = stablehlo.abs %0 : tensor<4xf32> loc("m.py":9:1)
  return %1 : tensor<4xf32>
}
"""


def ops_with(module, name):
    return [op for op in module.skim() if op.name == "linalg.generic" and name in str(op)]


def source_of(op):
    return "".join(linecache.getline(x.file, x.line) for x in op.location.lines)


def test_calls_and_fusions_are_printed_and_read_back():
    text = hf.lower(hf.parse(CALLS)).text(locations=True)
    aliases = dict(re.findall(r"(#loc\d*) = loc\((.*)\)", text))
    fusions = [x for x in aliases.values() if x.startswith("fused")]
    assert [re.sub(r"#loc\d*", lambda alias: aliases[alias[0]], x) for x in fusions] == [
        f'fused[callsite("m.py":9:1 at "m.py":{call}:1), callsite("m.py":8:1 at "m.py":{call}:1)]'
        for call in (1, 2)
    ]
    assert hf.opt(text, locations=True).endswith(text[text.index("#loc = ") :])
    for op in ops_with(hf.parse(text), "math.absf"):
        assert [x.line for x in op.location.lines] == [9, 8]


@pytest.mark.oracle
def test_stock_mlir_keeps_them():
    text = mlir_opt(hf.lower(hf.parse(CALLS)).text(locations=True), "--mlir-print-debuginfo")
    assert "loc(fused[" in text and "loc(callsite(" in text
    for op in ops_with(hf.parse(text), "math.absf"):
        assert [x.line for x in op.location.lines] == [9, 8]


def test_a_shared_constant_leads_to_no_other_line():
    def program(x, y):
        first = jnp.sin(x) + 1
        second = jnp.cos(y) + 1
        return first, second

    module = hf.lower(program, sample("f4", 8), sample("f4", 8)).module
    [sine], [cosine] = ops_with(module, "math.sin"), ops_with(module, "math.cos")
    assert "first = " in source_of(sine) and "second = " not in source_of(sine)
    assert "second = " in source_of(cosine) and "first = " not in source_of(cosine)


def test_an_op_that_two_lines_compute_has_both():
    def program(x):
        first = jnp.sin(x)
        second = jnp.sin(x)
        return first, second

    [sine] = ops_with(hf.lower(program, sample("f4", 8)).module, "math.sin")
    assert "first = " in source_of(sine) and "second = " in source_of(sine)


def test_softmax_and_gelu_stay_apart():
    function, arguments = workloads.deep_transformer(1)
    module = hf.lower(function, *arguments).module
    gelus = ops_with(module, "math.tanh")
    assert gelus and all("gelu" in source_of(op) for op in gelus)
    assert not any("softmax" in source_of(op) for op in gelus)


def test_a_rule_that_folds_in_a_producer_gets_its_line_unasked():
    rules = RuleSet()

    @rules.rule(Abs)
    def drop_negation(op, b):
        inner = op.operands[0].producer
        require(inner and inner.name == "stablehlo.negate", "its operand is no negation")
        return b.emit(Abs, inner.operands, op.result.type)

    module = hf.parse(CALLS)
    apply_greedily(module, rules)
    [op] = [op for op in module.walk() if isinstance(op, Abs)]
    assert [x.line for x in op.location.lines] == [9, 8]


def test_blame_names_the_call():
    module = hf.parse(hf.opt(CALLS, "inline", locations=True))
    op = [op for op in module.walk() if isinstance(op, Abs)][1]
    report = str(Culprit("a pass", op.name, op.location))
    assert report.endswith("it comes from m.py:9:1\nnote: called from m.py:2:1")


def test_the_profile_names_each_fused_line(tmp_path, capsys):
    (tmp_path / "m.mlir").write_text(CALLS)
    done = in_process(capsys, "run", tmp_path / "m.mlir", "--profile")
    assert re.search(r"elementwise f32\[4\] +m.py:9,8\n", done.out)


@pytest.mark.parametrize("combine", [Merged, lambda chain, new: CallSite(new, chain)])
def test_a_long_chain_needs_no_recursion_and_prints_in_linear_space(combine):
    source, count = SourceText("m.mlir", "\n" * 20_000), 20_000
    chain = Location(source, 0)
    for offset in range(1, count):
        chain = combine(chain, Location(source, offset))
    printer = LocationPrinter()
    printer.spell(chain)
    assert printer.definitions().count("m.mlir") == count
    assert chain.saved().position in chain.lines
