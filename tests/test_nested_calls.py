"""Calls count towards the limit on nesting, since they are inlined."""

import numpy as np
import pytest
from commands import in_process

import hlo_frontend as hf

P = "tensor<i1>"
CALLS = {
    "call": f"func.call @NEXT(%q) : ({P}) -> {P}",
    "composite": f'stablehlo.composite "acme.f" %q {{decomposition = @NEXT}} : ({P}) -> {P}',
}
AROUND = {
    "nothing": "%r = INNER",
    "while": f"""%r = stablehlo.while(%s = %p) : {P} cond {{ stablehlo.return %s : {P} }} do {{
        %t = INNER
        stablehlo.return %t : {P} }}""",
    "if": f"""%r = "stablehlo.if"(%p) ({{ %t = INNER
        stablehlo.return %t : {P} }}, {{ stablehlo.return %p : {P} }}) : ({P}) -> {P}""",
}


def chain(length, around, call="call", last=f"stablehlo.not %q : {P}"):
    """Each function calls the next from inside an op."""

    def function(i):
        inner = CALLS[call].replace("NEXT", f"f{i + 1}") if i + 1 < length else last
        body = AROUND[around].replace("INNER", inner.replace("%q", "%p"))
        name = f"private @f{i}" if i else "@main"
        return f"func.func {name}(%p: {P}) -> {P} {{\n{body}\nreturn %r : {P} }}"

    return "\n".join(map(function, range(length)))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("around", ["while", "if"])
@pytest.mark.parametrize("length", [63, 1500])
def test_regions_nested_through_calls_have_the_limit_of_any_others(length, around, call):
    with pytest.raises(hf.Error, match="@main has regions nested more than 64 deep"):
        hf.lower(hf.parse(chain(length, around, call)))


@pytest.mark.parametrize(
    "command", ["run", "check", "ops", "opt --inline", "reduce", "explain -o x"]
)
def test_every_command_names_the_limit(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mlir").write_text(chain(400, "while"))
    done = in_process(capsys, *command.split(), "m.mlir")
    assert done.status == 1
    assert "nested more than 64 deep" in done.err + done.out


def test_the_deepest_nesting_that_is_allowed_runs(engine):
    program = hf.lower(hf.parse(chain(62, "if"))).compile(engine)
    assert program(np.True_) == (False,)


def test_a_long_chain_of_calls_is_no_nesting():
    lowered = hf.lower(hf.parse(chain(3000, "nothing")))
    assert lowered.compile("numpy")(np.True_) == (False,)
    assert "loc(" in lowered.text(locations=True)
    with pytest.raises(hf.Error) as refusal:
        hf.lower(hf.parse(chain(3000, "nothing", last=f'"acme.op"(%q) : ({P}) -> {P}')))
    assert "'acme.op' is not a known op" in str(refusal.value)
