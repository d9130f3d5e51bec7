"""An op of a foreign dialect keeps all that its text says, or it is refused."""

import numpy as np
import pytest
from commands import as_process, in_process

import hlo_frontend as hf

T = "tensor<2xf32>"
DIGITS = np.arange(1024, dtype=np.float32).tobytes().hex().upper()


def module_with(op, before="", after=""):
    return f"{before}\nfunc.func @main(%x: {T}) -> {T} {{\n%0 = {op}\nreturn %0 : {T}\n}}\n{after}"


def generic(attributes, before="", after=""):
    return module_with(f'"acme.op"(%x) {{{attributes}}} : ({T}) -> {T}', before, after)


def kept(text):
    """As bytes, so that large constants pass by the text. The output must stand by itself."""
    output = str(hf.lower(hf.parse(text.encode()), allow_unregistered=True))
    assert str(hf.parse(output)) == output
    return output


OWN_SYNTAX = [
    module_with(f"acme.load @w : {T}", f"acme.table @w(dense<[41.5, 2.0]> : {T}) : {T}"),
    module_with(f"acme.scale %x by 41.5 : {T}"),
    module_with(f"acme.scale %x {{factor = 41.5}} : {T}"),
]


@pytest.mark.parametrize("text", OWN_SYNTAX)
def test_an_op_in_its_own_syntax_is_refused_on_the_way_out(text, tmp_path, capsys):
    (path := tmp_path / "m.mlir").write_text(text)
    for command in ("lower", "opt"):
        done = in_process(capsys, command, path, "--allow-unregistered-dialect")
        assert (done.status, done.out) == (1, "")
        assert "--mlir-print-op-generic" in done.err
    printed = str(hf.parse(text))
    assert "41.5" in printed
    with pytest.raises(hf.Error, match="syntax cannot be read"):
        hf.lower(hf.parse(printed), allow_unregistered=True)


def test_a_rule_for_an_unknown_op_sees_all_of_it_or_is_not_tried(tmp_path):
    (tmp_path / "scale.py").write_text("""
from hlo_frontend import extend

@extend.lowering("acme.scale")
def scale(op, new, b):
    factor = op.attributes["factor"].value if "factor" in op.attributes else 1
    return b.map(new.operands, op.result.type.element, lambda x: x * factor)
""")
    command = "lower", "-", "--plugin", tmp_path / "scale.py"
    by, attribute = (as_process(*command, stdin=text.encode()) for text in OWN_SYNTAX[1:])
    assert (by.status, attribute.status) == (1, 0)
    assert "41.5" in attribute.out or "4.15" in attribute.out


def test_aliases_in_an_opaque_attribute_or_type_are_spelled_out():
    aliases = '!e = f16\n#a = #acme.inner<41, "#b">  // why\n#b = [#a, !e]'
    output = kept(generic("w = #acme.outer<#b>, t = !acme.box<#a>", aliases))
    assert '#acme.outer<[#acme.inner<41, "#b">, f16]>' in output
    assert '!acme.box<#acme.inner<41, "#b">>' in output
    with pytest.raises(hf.Error, match="undefined attribute alias '#c'"):
        kept(generic("w = #acme.outer<#c>"))


def test_aliases_cannot_blow_a_text_up():
    aliases = "#a0 = 1\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(40))
    with pytest.raises(hf.Error, match="longer than"):
        hf.parse(generic("w = #acme.outer<#a40>", aliases))


@pytest.mark.parametrize(
    "value",
    [
        f'#acme.weights<dense<"0x{DIGITS}"> : tensor<1024xf32>>',
        f'#acme.weights<data: "0x{DIGITS}">',
        "#acme.weights<dense_resource<w> : tensor<1024xf32>>",
        "dense_resource<w> : tensor<1024xf32>",
    ],
    ids=["dense", "string", "nested resource", "resource"],
)
def test_large_constants_stay_with_their_op(value):
    section = f'{{-# dialect_resources: {{builtin: {{w: "0x04000000{DIGITS}"}}}} #-}}'
    assert DIGITS in kept(generic(f"w = {value}", after=section))


def test_a_resource_of_another_dialect_is_not_dropped():
    section = '{-# dialect_resources: {acme: {w: "0x0400000001"}} #-}'
    with pytest.raises(hf.Error, match="cannot keep 'w', a resource of 'acme'"):
        kept(generic("w = #acme.blob<w>", after=section))


@pytest.mark.parametrize("name", ["@kernel", "[{f = @kernel}]", "#acme.launch<@kernel>"])
def test_a_private_function_stays_if_an_unknown_op_names_it(name):
    functions = f"""
    func.func private @kernel(%x: {T}) -> {T} {{
      %0 = call @inner(%x) : ({T}) -> {T}
      return %0 : {T} }}
    func.func private @inner(%x: {T}) -> {T} {{
      %0 = stablehlo.tanh %x : {T}
      return %0 : {T} }}"""
    output = kept(generic(f"callee = {name}", after=functions))
    assert "math.tanh" in output.partition("func.func private @kernel")[2]
    assert "@inner" not in output


# Resources

CONSTANT = module_with(f"stablehlo.constant dense_resource<w> : {T}")
RIGHT, WRONG = (f'{{w: "0x04000000{np.float32(x).tobytes().hex()}"}}' for x in ([1, 2], [3, 4]))
DECOYS = [
    f"{{-# external_resources: {{builtin: {WRONG}, tool: {{on: true}}}} #-}}",
    f"{{-# dialect_resources: {{acme: {WRONG}}} #-}}",
    f"// {{-# dialect_resources: {{builtin: {WRONG}}} #-}}",
    f"{{-# dialect_resources: {{builtin: {{\n// {WRONG}\n}}}} #-}}",
    '#note = "{-# is no section"',
]


@pytest.mark.parametrize("decoy", DECOYS)
def test_a_constant_comes_from_the_builtin_resources_alone(decoy):
    section = f"{{-# dialect_resources: {{builtin: {RIGHT}}} #-}}"
    for text in (f"{CONSTANT}{section}\n{decoy}", f"{CONSTANT}{decoy}\n{section}"):
        [value] = hf.lower(hf.parse(text)).compile("numpy")(np.zeros(2, np.float32))
        assert value.tolist() == [1, 2]
    with pytest.raises(hf.Error, match="'w' is elided"):
        hf.parse(CONSTANT + decoy)
