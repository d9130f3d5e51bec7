"""Modules that are partitioned or replicated already. XLA judges those that it can run."""

import numpy as np
import pytest
from device_texts import CHANNEL, GLOBAL_IDS, collective, combining, in_module, numbers, table
from support import assert_text_matches, run_text

import hlo_frontend as hf
from hlo_frontend.sharded.grid import MAX_DEVICES

X = numbers(4, 2, 4)
PAIRS, ALL = table([[3, 0], [1, 2]]), table([[2, 0, 3, 1]])
MOVES = table([[0, 2], [2, 1]], "source_target_pairs")


def splitting(split, concat, count=2):
    return f"split_dimension = {split}, concat_dimension = {concat}, split_count = {count}"


@pytest.mark.parametrize(
    ("grid", "name", "attributes", "region", "shape"),
    [
        ((4, 1), "all_reduce", table([]), combining(), (2, 4)),
        ((4, 1), "all_reduce", table([[0, 1, 3], [2, -1, -1]]), combining("maximum"), (2, 4)),
        ((2, 2), "all_reduce", f"{table([[0], [1]])}, {CHANNEL}", combining("multiply"), (2, 4)),
        ((2, 2), "all_gather", f"{table([[1, 0]])}, all_gather_dim = 0", "", (4, 4)),
        ((2, 2), "all_gather", f"{ALL}, {GLOBAL_IDS}, all_gather_dim = 1", "", (2, 16)),
        ((1, 4), "reduce_scatter", f"{PAIRS}, {GLOBAL_IDS}, scatter_dimension = 1", combining(),
         (2, 2)),
        ((4, 1), "all_to_all", f"{PAIRS}, {splitting(1, 0)}", "", (4, 2)),
        ((1, 4), "all_to_all", f"{ALL}, {CHANNEL}, {splitting(1, 1, 4)}", "", (2, 4)),
        ((1, 4), "collective_permute", f"{MOVES}, {CHANNEL}", "", (2, 4)),
    ],
)  # fmt: skip
def test_a_collective_agrees_with_xla(grid, name, attributes, region, shape):
    text = collective(name, [X], attributes, region, [numbers(4, *shape)])
    assert_text_matches(in_module(text, *grid), X, engine="numpy")


IDS = """func.func @main(%x: tensor<ui32>) -> (tensor<ui32>, tensor<ui32>) {
  %r = stablehlo.replica_id : tensor<ui32>
  %p = stablehlo.partition_id : tensor<ui32>
  %s = stablehlo.add %x, %p : tensor<ui32>
  return %r, %s : tensor<ui32>, tensor<ui32> }"""


def test_devices_are_ordered_by_replica_and_then_by_partition(engine):
    text, x = in_module(IDS, 2, 3), np.full(6, 10, np.uint32)
    expected = np.uint32([[0, 0, 0, 1, 1, 1], [10, 11, 12, 10, 11, 12]])
    np.testing.assert_array_equal(run_text(text, x, engine=engine), expected, strict=True)
    assert_text_matches(text, x, engine=engine)


def test_a_group_across_replicas_and_partitions_has_the_order_of_the_specification():
    x, attributes = numbers(4, 1), f"{table([[0, 1]])}, {CHANNEL}, all_gather_dim = 0"
    text = collective("all_gather", [x], attributes, like=[numbers(4, 4)])
    np.testing.assert_array_equal(run_text(in_module(text, 2, 2), x)[0], [[1, 3, 2, 4]] * 4)


OTHER_BODY = combining().replace("stablehlo.add %p, %q", "stablehlo.subtract %q, %p")
ROOTS, ZEROS = np.int32([[1], [0], [0], [1]]), 0 * X[0]


@pytest.mark.parametrize(
    ("name", "args", "attributes", "region", "expected"),
    [
        ("collective_broadcast", [X], table([[2, 1]]), "", [[ZEROS, X[2], X[2], ZEROS]]),
        ("collective_broadcast", [X, ROOTS], f"{PAIRS}, has_dynamic_root", "", [X[[0, 1, 1, 0]]]),
        ("collective_reduce", [X], PAIRS, combining(), [[ZEROS, X[1] + X[2], ZEROS, X[0] + X[3]]]),
        ("collective_reduce", [X, ROOTS], f"{PAIRS}, has_dynamic_root", combining(),
         [[X[0] + X[3], X[1] + X[2], ZEROS, ZEROS]]),
        ("cross-replica-sum", [X], PAIRS, "", [X + X[::-1]]),
        ("all_reduce", [X, -X], PAIRS, combining(), [X + X[::-1], -X - X[::-1]]),
        ("all_reduce", [X], PAIRS, OTHER_BODY, [X[[0, 2, 2, 0]] - X[[3, 1, 1, 3]]]),
        ("all_reduce", [X], PAIRS, combining(element="f64"), [np.float64(X + X[::-1])]),
        ("mhlo.all_to_all", [X, -X], PAIRS, "",
         [[-X[3], X[1], -X[1], X[3]], [-X[0], X[2], -X[2], X[0]]]),
    ],
)  # fmt: skip
def test_a_collective_gives_what_it_is_defined_to(name, args, attributes, region, expected):
    expected = np.array(expected)
    text = in_module(collective(name, args, attributes, region, expected), 4)
    np.testing.assert_array_equal(run_text(text, *args), expected, strict=True)


def test_a_root_that_the_devices_disagree_on_stops_the_run():
    args = [X, np.int32([[0], [0], [1], [0]])]
    text = collective("collective_broadcast", args, f"{PAIRS}, has_dynamic_root", like=[X])
    with pytest.raises(hf.Error, match="must all name one of them as the root"):
        run_text(text, *args)


def axis(name, part=""):
    return f'#stablehlo.axis_ref<name = "{name}"{part and f", sub_axis_info = {part}"}>'


@pytest.mark.parametrize(
    ("mesh", "axes", "groups"),
    [
        ("@grid", [axis("y"), axis("x")], [[0, 2, 1, 3]]),
        ("@line", [axis("i", "(1)2")], [[3, 1], [2, 0]]),
        ('#stablehlo.mesh<axes = [#stablehlo.mesh_axis<name = "a", size = 4>]>',
         [axis("a", "#stablehlo.sub_axis_info<pre_size = 2, size = 2>")], [[0, 1], [2, 3]]),
    ],
)  # fmt: skip
def test_groups_may_be_the_axes_of_a_mesh(mesh, axes, groups):
    spelled = f"#stablehlo.replica_group_mesh_axes<mesh = {mesh}, axes = [{', '.join(axes)}]>"
    x = numbers(4, 1)
    expected = np.float32([next(g for g in groups if device in g) for device in range(4)]) + 1
    attributes = f"replica_groups = {spelled}, all_gather_dim = 0"
    text = f"""sdy.mesh @grid = <["x"=2, "y"=2]>
    sdy.mesh @line = <["i"=4], device_ids=[3, 2, 1, 0]>
    {collective("all_gather", [x], attributes, like=[expected])}"""
    np.testing.assert_array_equal(run_text(str(hf.parse(text)), x)[0], expected)


ASYNC_HLO = """HloModule m, replica_count=4
ENTRY e {
  x = f32[1] parameter(0)
  g = (f32[1], f32[2]) all-gather-start(x), replica_groups=[2,2]<=[2,2]T(1,0), dimensions={0}
  h = f32[2] all-gather-done(g)
  p = (f32[2], f32[2], u32[], u32[]) collective-permute-start(h), source_target_pairs={{0,1},{1,0}}
  ROOT q = f32[2] collective-permute-done(p)
}"""


def test_hlo_with_iota_groups_and_asynchronous_ops():
    [found] = run_text(ASYNC_HLO, numbers(4, 1))
    np.testing.assert_array_equal(found, [[2, 4], [1, 3], [0, 0], [0, 0]])


def test_the_shardings_of_arguments_tell_a_count_that_is_not_declared():
    text = """func.func @main(%x: tensor<1xf32> {mhlo.sharding = "{devices=[3]<=[3]}"}) -> !id {
      %p = stablehlo.partition_id : !id
      return %p : !id }""".replace("!id", "tensor<ui32>")
    np.testing.assert_array_equal(run_text(text, numbers(3, 1))[0], [0, 1, 2])


def test_an_asynchronous_call_of_mhlo():
    called = collective("all_reduce", [X], PAIRS, combining()).replace("@main", "private @sum")
    text = f"""!x = tensor<2x4xf32>
    !bundle = !mhlo.async_bundle<tensor<2x4xf32>, tensor<2x4xf32>>
    func.func @main(%x: !x) -> !x {{
      %0 = "mhlo.async_start"(%x) {{called_computation = @sum}} : (!x) -> !bundle
      %1 = "mhlo.async_update"(%0) : (!bundle) -> !bundle
      %2 = "mhlo.async_done"(%1) : (!bundle) -> !x
      return %2 : !x }} {called}"""
    np.testing.assert_array_equal(run_text(text, X)[0], X + X[::-1])


@pytest.mark.parametrize(("count", "runs"), [(1, 1), (3, 1), (2, 2)])
def test_ragged_all_to_all(count, runs, engine):
    rng, slots = np.random.default_rng(count), count * runs
    source, output = numbers(count, 5, 2), -numbers(count, 2 * slots, 2)
    starts, sizes = rng.integers(0, 4, (count, slots), "i"), rng.integers(1, 3, (count, slots), "i")
    sizes[-1, 0] *= count == 1
    targets, expected = np.zeros_like(starts), output.copy()
    for sender, slot in np.ndindex(count, slots):
        at = targets[sender, slot] = 2 * (sender * runs + slot % runs)
        rows = source[sender, starts[sender, slot] :][: sizes[sender, slot]]
        expected[slot // runs, at : at + len(rows)] = rows
    received = sizes.reshape(count, count, runs).swapaxes(0, 1).reshape(count, slots)
    config = f"{{channel_id = 1, {table([list(range(count))])}}}"
    options = (
        f'call_target_name = "ragged_all_to_all", api_version = 4 : i32, backend_config = {config}'
    )
    args = [source, output, starts, sizes, targets, received]
    text = collective("custom_call", args, options, like=[output])
    [found] = run_text(text, *(x if count > 1 else x[0] for x in args), engine=engine)
    np.testing.assert_array_equal(found, expected if count > 1 else expected[0])


def test_dynamic_shapes_gain_the_leading_axis_too(engine):
    text = collective("all_to_all", [X], f"{PAIRS}, {splitting(1, 1)}")
    [expected] = run_text(text, X)
    [found] = run_text(text.replace("2x4x", "?x?x"), X, engine=engine)
    np.testing.assert_array_equal(found, expected)


def test_a_module_that_never_asks_about_its_devices_keeps_its_signature():
    text = in_module(collective("negate", [X], ""), 2, 2)
    np.testing.assert_array_equal(run_text(text, X[0])[0], -X[0])


def test_a_module_whose_partitions_are_each_a_group_keeps_its_signature():
    attributes = f"{table([[0], [1]])}, {GLOBAL_IDS}"
    text = in_module(collective("all_reduce", [X], attributes, combining()), 1, 2)
    np.testing.assert_array_equal(run_text(text, X[0])[0], X[0], strict=True)


@pytest.mark.parametrize("name", ["all_reduce", "all_gather", "all_to_all"])
def test_the_cost_is_linear_in_the_devices(name):
    def ops_for(count):
        x = numbers(count, 64)
        attributes, region, like = {
            "all_reduce": (table([]), combining(), x),
            "all_gather": (f"{table([])}, all_gather_dim = 0", "", np.tile(x, count)),
            "all_to_all": (f"{table([])}, {splitting(0, 0, count)}", "", x),
        }[name]
        text = in_module(collective(name, [x], attributes, region, [like]), count)
        return hf.opt(text, "hlo-normalize", "hlo-merge-devices").count("stablehlo.")

    assert ops_for(64) <= 4.2 * ops_for(16)


@pytest.mark.parametrize(
    ("replicas", "attributes", "message"),
    [
        (1, PAIRS, "names replica 1, but the module has 1"),
        (5, PAIRS, "has no group for replica 4"),
        (MAX_DEVICES + 1, table([]), "past the limit of 1,024"),
        (4, "replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @m, axes = []>", "mesh @m"),
    ],
)
def test_groups_that_do_not_fit_the_module_are_refused(replicas, attributes, message):
    text = in_module(collective("all_reduce", [X], attributes, combining()), replicas)
    with pytest.raises(hf.Error, match=rf"<input>:\d+:\d+: error: .*{message}"):
        hf.lower(hf.parse(text))
