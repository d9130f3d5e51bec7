"""Each spelling of `shard_map`."""

import re

import numpy as np
import pytest
from device_texts import all_reduce, in_module, numbers
from support import assert_text_matches, run_text, tensor

import hlo_frontend as hf
from hlo_frontend import extend

X = numbers(4, 4)


def adding_the_partition(type):
    """Makes %y of %x, in a way that shows which device had which share."""
    return f"""%id = stablehlo.partition_id : tensor<ui32>
    %f = stablehlo.convert %id : (tensor<ui32>) -> tensor<f32>
    %all = stablehlo.broadcast_in_dim %f, dims = [] : (tensor<f32>) -> {type}
    %y = stablehlo.add %x, %all : {type}"""


def shardy(mesh, into, out_of, local, body=None, result="tensor<4x4xf32>"):
    axes = ", ".join(re.findall(r'("\w+")=', mesh))
    return f"""sdy.mesh @m = <{mesh}>
    func.func @main(%w: tensor<4x4xf32>) -> {result} {{
      %r = sdy.manual_computation(%w) in_shardings=[<@m, {into}>] out_shardings=[<@m, {out_of}>]
          manual_axes={{{axes}}} (%x: {local}) {{
        {body or adding_the_partition(local)}
        sdy.return %y : {local}
      }} : (tensor<4x4xf32>) -> {result}
      return %r : {result} }}"""


def gspmd(sharding, local, body=None, whole="tensor<4x4xf32>", inner="{manual}"):
    return f"""func.func @main(%w: {whole}) -> {whole} {{
      %0 = stablehlo.custom_call @Sharding(%w) {{mhlo.sharding = "{sharding}"}} : ({whole}) -> {whole}
      %x = stablehlo.custom_call @SPMDFullToShardShape(%0) {{mhlo.sharding = "{inner}"}} : ({whole}) -> {local}
      {body or adding_the_partition(local)}
      %1 = stablehlo.custom_call @Sharding(%y) {{mhlo.sharding = "{inner}"}} : ({local}) -> {local}
      %2 = stablehlo.custom_call @SPMDShardToFullShape(%1) {{mhlo.sharding = "{sharding}"}} : ({local}) -> {whole}
      return %2 : {whole} }}"""  # noqa: E501


def round_trip(body, on_the_call=False):
    def attributes(*keys):
        texts = {"manual_axes": '#sdy<manual_axes{"i"}>'}
        sharding = '#sdy.sharding_per_value<[<@m, [{"i"}, {}]>]>'
        quoted = ((key, texts.get(key, sharding).replace('"', r"\22")) for key in keys)
        listed = ", ".join(f'xla.sdy.{key} = "{text}"' for key, text in quoted)
        return f"{{mhlo.frontend_attributes = {{{listed}}}}}"

    entry, end = (attributes(key, "manual_axes") for key in ("in_shardings", "out_shardings"))
    call = attributes("in_shardings", "out_shardings", "manual_axes") * on_the_call
    whole, local = "tensor<4x4xf32>", "tensor<1x4xf32>"
    meshes = r'xla.sdy.meshes = "{m = #sdy.mesh<[\22i\22=4]>}"'
    return f"""module attributes {{mhlo.frontend_attributes = {{{meshes}}}}} {{
    func.func @main(%w: {whole}) -> {whole} {{
      %0 = stablehlo.custom_call @xla.sdy.GlobalToLocalShape(%w) {"" if call else entry} : ({whole}) -> {local}
      %1 = call @xla.sdy.manual_computation_body(%0) {call} : ({local}) -> {local}
      %2 = stablehlo.custom_call @xla.sdy.LocalToGlobalShape(%1) {"" if call else end} : ({local}) -> {whole}
      return %2 : {whole} }}
    func.func private @xla.sdy.manual_computation_body(%x: {local}) -> {local} {{
      {body}
      return %y : {local} }} }}"""  # noqa: E501


def with_owners(owners, x=X):
    owners = np.array(owners)
    return x + np.kron(owners, np.ones(np.array(x.shape) // owners.shape))


@pytest.mark.parametrize(
    ("mesh", "sharding", "owners"),
    [
        ('["x"=2, "y"=2]', '[{"y"}, {"x"}]', [[0, 2], [1, 3]]),
        ('["x"=2, "y"=2]', '[{"y", "x"}, {}]', [[0], [2], [1], [3]]),
        ('["x"=2, "y"=2], device_ids=[3, 0, 2, 1]', '[{"x"}, {"y"}]', [[3, 0], [2, 1]]),
        ('["x"=4]', '[{"x":(2)2}, {"x":(1)2}]', [[0, 2], [1, 3]]),
    ],
)
def test_shardy_gives_each_device_its_tile(mesh, sharding, owners):
    text = shardy(mesh, sharding, sharding, tensor(X[:: len(owners), :: len(owners[0])]))
    np.testing.assert_array_equal(run_text(text, X)[0], with_owners(owners))
    assert_text_matches(text, X, engine="numpy")


@pytest.mark.parametrize(
    ("sharding", "owners"),
    [
        ("{devices=[2,2]3,0,2,1}", [[3, 0], [2, 1]]),
        ("{devices=[2,2]<=[2,2]T(1,0) metadata={op_name=a}}", [[0, 2], [1, 3]]),
        ("{devices=[2,1,2]<=[4] last_tile_dim_replicate}", [[0], [2]]),
        ("{devices=[1,2,2]0,2,1,3 last_tile_dims={replicated}}", [[0, 1]]),
        (r"\08\03\1A\02\02\02\22\04\03\00\02\01", [[3, 0], [2, 1]]),
        (r"\08\03\1A\02\02\02\4A\02\02\02\52\02\01\00", [[0, 2], [1, 3]]),
        ("{mesh['x'=2,'y'=2], [{'y'}, {'x'}]}", [[0, 2], [1, 3]]),
        ("{mesh['x'=2,'y'=2], [{}, {'x'}]}", [[0, 2]]),
        ("{replicated}", [[0]]),
    ],
)
def test_gspmd_gives_each_device_its_tile(sharding, owners):
    text = in_module(gspmd(sharding, tensor(X[:: len(owners), :: len(owners[0])])), 1, 4)
    np.testing.assert_array_equal(run_text(text, X)[0], with_owners(owners))


def test_gspmd_agrees_with_xla():
    body = f"%y = {all_reduce('%x', [[0, 3], [1, 2]], 'tensor<2x2xf32>')}"
    text = gspmd("{devices=[2,2]<=[2,2]T(1,0)}", "tensor<2x2xf32>", body)
    assert_text_matches(in_module(text, 1, 4), X, engine="numpy")


def test_gspmd_splits_an_argument_by_its_own_sharding():
    text = gspmd("{devices=[2,1]1,0}", "tensor<2x4xf32>").replace("Shape(%0)", "Shape(%w)")
    text = text.replace("xf32>) ->", 'xf32> {mhlo.sharding = "{devices=[2,1]0,1}"}) ->', 1)
    np.testing.assert_array_equal(run_text(text, X)[0], with_owners([[0], [1]])[[2, 3, 0, 1]])
    assert_text_matches(text, X, engine="numpy")


def test_gspmd_pads_tiles_that_are_uneven():
    text = gspmd("{devices=[2]1,0}", "tensor<2xf32>", whole="tensor<3xf32>")
    np.testing.assert_array_equal(run_text(text, X[0, :3])[0], [2, 3, 3])


def test_gspmd_leaves_the_automatic_part_of_a_split_whole():
    body, inner = "%y = stablehlo.reverse %x, dims = [0, 1] : tensor<2x4xf32>", "{devices=[1,2,2]0,2,1,3 last_tile_dims={manual}}"  # noqa: E501  # fmt: skip
    text = gspmd("{devices=[2,2]<=[4]}", "tensor<2x4xf32>", body, inner=inner)
    np.testing.assert_array_equal(run_text(text, X)[0], X[[1, 0, 3, 2], ::-1])


@pytest.mark.parametrize("on_the_call", [False, True])
def test_shardy_on_a_round_trip(on_the_call):
    text = round_trip(adding_the_partition("tensor<1x4xf32>"), on_the_call)
    np.testing.assert_array_equal(run_text(text, X)[0], with_owners([[0], [1], [2], [3]]))


@pytest.mark.parametrize("target", ["linalg-ext", "upstream", "iree"])
def test_each_target_takes_it(target, engine):
    text = shardy('["x"=2]', '[{"x"}, {}]', '[{"x"}, {}]', "tensor<2x4xf32>")
    [found] = run_text(text, X, engine=engine, target=target)
    np.testing.assert_array_equal(found, with_owners([[0], [1]]))


def test_a_dynamic_size_is_split_when_the_program_runs(engine):
    body = "%y = stablehlo.reverse %x, dims = [0] : tensor<?x4xf32>"
    text = shardy('["x"=2]', '[{"x"}, {}]', '[{"x"}, {}]', "tensor<?x4xf32>", body)
    module = hf.parse(text.replace("4x4x", "?x4x"))
    program = hf.lower(module).compile(engine)
    np.testing.assert_array_equal(program(X)[0], X[[1, 0, 3, 2]])
    with pytest.raises(hf.Error, match="cannot split axis 0"):
        program(X[:3])
    fixed = hf.lower(module, shapes=[(4, 4)])
    assert "?" not in str(fixed)
    np.testing.assert_array_equal(fixed.compile(engine)(X)[0], X[[1, 0, 3, 2]])


def test_an_unreduced_result_is_the_total_of_its_terms():
    local = "tensor<2x4xf32>"
    text = shardy('["x"=2]', '[{"x"}, {}]', '[{}, {}], unreduced={"x"}', local, result=local)
    np.testing.assert_array_equal(run_text(text, X)[0], X[:2] + X[2:] + 1)


def test_an_unreduced_operand_is_counted_once():
    body = f"%y = {all_reduce('%x', [[0, 1]], tensor(X))}"
    text = shardy('["x"=2]', '[{}, {}], unreduced={"x"}', "[{}, {}]", tensor(X), body)
    np.testing.assert_array_equal(run_text(text, X)[0], X)


EXPLICIT = """sdy.mesh @m = <["x"=2, "y"=2]>
func.func @main(%w: !t) -> !t {
  %0 = sdy.all_slice [{"x"}, {}] %w out_sharding=<@m, [{"x"}, {}]> : !t
  %1 = sdy.all_to_all [{"x"}: 0->1] %0 out_sharding=<@m, [{}, {"x"}]> : !t
  %2 = sdy.collective_permute %1 out_sharding=<@m, [{}, {"y"}]> : !t
  %3 = sdy.sharded_to_unreduced [{}, {"y"}] %2 out_sharding=<@m, [{}, {}], unreduced={"y"}> : !t
  %4 = sdy.reduce_scatter [{"y"}, {}] %3 out_sharding=<@m, [{"y"}, {}]> : !t
  %5 = sdy.all_gather [{"y"}, {}] %4 out_sharding=<@m, [{}, {}]> : !t
  %6 = sdy.replicated_to_unreduced {"x"} %5 out_sharding=<@m, [{}, {}], unreduced={"x"}> : !t
  %7 = sdy.all_reduce {"x"} %6 out_sharding=<@m, [{}, {}]> : !t
  %8 = sdy.all_reduce max {"y"} %7 out_sharding=<@m, [{}, {}]> : !t
  return %8 : !t }""".replace("!t", tensor(X))


def test_the_explicit_collectives_of_shardy_change_no_value():
    printed = str(hf.parse(EXPLICIT))
    assert 'sdy.all_reduce max {"y"}' in printed
    np.testing.assert_array_equal(run_text(printed, X)[0], X)


EFFECT = """stablehlo.custom_call @note() {has_side_effect = true} : () -> ()
    %y = stablehlo.negate %x : tensor<1x4xf32>"""
READING_EFFECT = EFFECT.replace("note()", "note(%x)").replace(": ()", ": (tensor<4x4xf32>)")


@pytest.mark.parametrize(
    "text",
    [
        shardy('["i"=4]', '[{"i"}, {}]', '[{"i"}, {}]', "tensor<1x4xf32>", EFFECT),
        in_module(gspmd("{replicated}", tensor(X), READING_EFFECT.replace("1x4", "4x4")), 1, 4),
        round_trip(EFFECT),
    ],
    ids=["shardy", "gspmd", "round trip"],
)
def test_an_effect_happens_once_for_each_device_inside_and_once_outside(text):
    outside = "stablehlo.custom_call @once() {has_side_effect = true} : () -> ()\n"
    text = re.sub(r"(?=return %[r2] )", outside, text)
    with extend.scope():
        for name in ("note", "once"):
            extend.custom_call(name)(lambda call, b: call.to_library(call.name))
        lowered = str(hf.lower(hf.parse(text)))
    assert (lowered.count('"note"'), lowered.count('"once"')) == (4, 1)


def test_the_sharding_of_a_token_goes_with_it():
    text = """sdy.mesh @m = <["i"=2]>
    func.func @main(%t: !k, %w: tensor<4xf32>) -> (!k, tensor<4xf32>) {
      %r:2 = sdy.manual_computation(%t, %w) in_shardings=[<@m, []>, <@m, [{"i"}]>]
          out_shardings=[<@m, []>, <@m, [{"i"}]>] manual_axes={"i"} (%u: !k, %x: tensor<2xf32>) {
        %y = stablehlo.reverse %x, dims = [0] : tensor<2xf32>
        sdy.return %u, %y : !k, tensor<2xf32>
      } : (!k, tensor<4xf32>) -> (!k, tensor<4xf32>)
      return %r#0, %r#1 : !k, tensor<4xf32> }""".replace("!k", "!stablehlo.token")
    np.testing.assert_array_equal(run_text(text, X[0])[0], [2, 1, 4, 3])


def test_replicas_of_a_manual_computation_each_take_whole_tensors():
    text = in_module(shardy('["x"=2]', '[{"x"}, {}]', '[{"x"}, {}]', "tensor<2x4xf32>"), 3, 2)
    x = numbers(3, 4, 4)
    np.testing.assert_array_equal(run_text(text, x)[0], x + with_owners([[0], [1]], 0 * X))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (shardy('["x"=2]', '[{"x"}, {}]', "[{}, {}]", tensor(X)), "declared to give"),
        (shardy('["x"=3]', '[{"x"}, {}]', "[{}, {}]", tensor(X)), "cannot split axis 0"),
        (shardy('["x"=2]', '[{"x"}, {"x"}]', "[{}, {}]", tensor(X)), "overlap"),
        (shardy('["x"=2]', "[{}]", "[{}, {}]", tensor(X)), "sharding of rank 1"),
        (shardy('["x"=2], device_ids=[1, 1]', "[{}, {}]", "[{}, {}]", tensor(X)), "devices once"),
        (shardy('["x"=99999999]', "[{}, {}]", "[{}, {}]", tensor(X)), "past the limit"),
        (gspmd("{devices=[2,2]0,1,2}", "tensor<2x2xf32>"), "not an assignment of tiles"),
        (in_module(gspmd("{devices=[2,1]0,1}", "tensor<2x4xf32>"), 1, 4), "2 of the 4 partitions"),
    ],
    ids=lambda x: x if len(x) < 40 else "",
)
def test_a_sharding_that_does_not_fit_is_refused(text, message):
    with pytest.raises(hf.Error, match=rf"<input>:\d+:\d+: error: .*{message}"):
        hf.lower(hf.parse(text))
