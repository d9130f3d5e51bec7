"""Each way in which `transform.structured.pad` and its script can fail."""

import pytest

import hlo_frontend as hf
from conversion.ir import VerificationError
from conversion.schedule import DefiniteFailure, SilenceableFailure, apply_script

PAYLOAD = """
func.func @f(%a: tensor<4x?xf32>, %b: tensor<?x5xf32>, %c: tensor<4x5xf32>, %v: tensor<4xf32>,
             %n: index) -> (tensor<4x5xf32>, tensor<4xf32>) {
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %sum = arith.addi %n, %one : index
  %0 = linalg.matmul ins(%a, %b : tensor<4x?xf32>, tensor<?x5xf32>)
      outs(%c : tensor<4x5xf32>) -> tensor<4x5xf32>
  %1 = linalg.reduce ins(%c : tensor<4x5xf32>) outs(%v : tensor<4xf32>) dimensions = [1]
    (%x: f32, %total: f32) {
      %e = math.exp %x : f32
      %r = arith.addf %total, %e : f32
      linalg.yield %r : f32
    }
  return %0, %1 : tensor<4x5xf32>, tensor<4xf32>
}
"""
HANDLES = {
    "matmul": "linalg.matmul",
    "reduce": "linalg.reduce",
    "constants": "arith.constant",
    "sum": "arith.addi",
    "function": "func.func",
    "nothing": "linalg.fill",
}


def script(*lines):
    matches = [
        f'%{name} = transform.structured.match ops{{["{op}"]}} in %root : (!h) -> !h'
        for name, op in HANDLES.items()
    ]
    return hf.parse(
        "!h = !transform.any_op\n!p = !transform.param<i64>\n"
        "transform.named_sequence @__transform_main(%root: !h {transform.readonly}) {\n"
        + "\n".join([*matches, *lines, "transform.yield }"])
    )


def pad(options, target="%matmul", types="!h", name="%r"):
    return f"{name}:3 = transform.structured.pad {target} {options} : ({types}) -> (!h, !h, !h)"


def pad_by(multiple, type="!h"):
    return pad(f"pad_to_multiple_of [{multiple}] {{padding_dimensions = [0]}}", types=f"!h, {type}")


def suppressed(*lines):
    return "transform.sequence %root : !h failures(suppress) { ^bb0(%r0: !h):", *lines, "}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("pad_to_multiple_of [2] {padding_dimensions = [0, 1]}", "as many multiples as"),
        ("pad_to_multiple_of [0] {padding_dimensions = [0]}", "multiples to be positive"),
        ("{padding_dimensions = [1, -7]}", r"positive integers, found \[1, -7\]"),
        ("{nofold_flags = [1, 7]}", r"nofold_flags to contain booleans \(0/1\)"),
        ("{pack_paddings = [1, 7]}", r"pack_paddings to contain booleans \(0/1\)"),
        ("{transpose_paddings = [[1, 1]]}", r"a permutation, found \[1, 1\]"),
        ('{copy_back_op = "memcpy"}', "invalid copy_back_op"),
    ],
)
def test_the_verifier_refuses(options, message):
    with pytest.raises(VerificationError, match=message):
        script(pad(options))


TWO_PARAMS = (
    "%p = transform.param.constant 2 : i64 -> !p",
    "%both = transform.merge_handles %p, %p : !p",
)
SILENCEABLE = {
    "requires exactly one parameter associated": (*TWO_PARAMS, pad_by("%both", "!p")),
    "expected LinalgOp target": (pad("", "%sum"),),
    "no static bound can be found": (pad("{padding_dimensions = [2]}"),),
    "it has no loop 3": (pad("{padding_dimensions = [3]}"),),
    "give padding_values": (pad("pad_to_multiple_of [8] {padding_dimensions = [1]}", "%reduce"),),
    "too many tiles": (
        "%t:2 = transform.structured.tile_using_for %matmul tile_sizes [0, 0, 0, 2]"
        " : (!h) -> (!h, !h)",
    ),
}
DEFINITE = {
    "exactly one payload op(?s:.*)note: mapped to 2 payload ops": (pad_by("%constants"),),
    "exactly one payload op(?s:.*)note: mapped to 0 payload ops": (pad_by("%nothing"),),
    "exactly 1 index result(?s:.*)note: has 0 results": (pad_by("%function"),),
    "constant multiple(?s:.*)note: its result is not constant": (pad_by("%sum"),),
    "value of type 'f32', got 0 : i32(?s:.*)note: when applied to this op": (
        pad("{padding_values = [0 : i32]}"),
    ),
    'padding that parses to f32, got "{foo}"': (pad('{padding_values = ["{foo}"]}'),),
    "handle invalidated(?s:.*)note: invalidated by this": (pad(""), pad("", name="%again")),
    "uses a handle invalidated": (
        "%alias = transform.merge_handles %matmul : !h",
        pad(""),
        pad("", "%alias", name="%again"),
    ),
    "more than once": ("%twice = transform.merge_handles %matmul, %matmul : !h", pad("", "%twice")),
    "incompatible payload operation name": (
        '%t = transform.split_handle %sum : (!h) -> !transform.op<"linalg.matmul">',
    ),
}


@pytest.mark.parametrize("message", SILENCEABLE)
def test_a_silenceable_failure_can_be_suppressed_and_leaves_the_payload(message):
    with pytest.raises(SilenceableFailure, match=message):
        apply_script(hf.parse(PAYLOAD), script(*SILENCEABLE[message]))
    apply_script(payload := hf.parse(PAYLOAD), script(*suppressed(*SILENCEABLE[message])))
    assert hf.opt(payload, "dce") == hf.opt(PAYLOAD, "dce")


@pytest.mark.parametrize("message", DEFINITE)
def test_a_definite_failure_cannot(message):
    with pytest.raises(DefiniteFailure, match=message):
        apply_script(hf.parse(PAYLOAD), script(*suppressed(*DEFINITE[message])))


def test_a_handle_into_a_consumed_op_is_invalid_too():
    inner = '%exp = transform.structured.match ops{["math.exp"]} in %reduce : (!h) -> !h'
    use = "%alias = transform.merge_handles %exp : !h"
    with pytest.raises(DefiniteFailure, match="invalidated"):
        apply_script(hf.parse(PAYLOAD), script(inner, pad("", "%reduce"), use))


def test_a_readonly_argument_may_not_be_consumed():
    with pytest.raises(VerificationError, match="argument #0 is consumed in the body"):
        script(pad("", "%root"))


def test_a_script_needs_its_entry_and_may_not_recurse():
    with pytest.raises(DefiniteFailure, match="could not find a nested named sequence"):
        hf.opt(PAYLOAD, "transform-interpreter")
    again = "transform.include @__transform_main failures(propagate) (%root) : (!h) -> ()"
    with pytest.raises(DefiniteFailure, match="recursion"):
        apply_script(hf.parse(PAYLOAD), script(again))
