"""What each target's text holds, and the options for other consumers."""

import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from oracles import mlir_opt, package
from outside import run
from support import LAPACK_CALL, filecheck, sample

import hlo_frontend as hf

X, INDICES = sample(np.float32, 5, 6), np.array([4, 9, 0], np.int32)


def program(x, i):
    return jnp.sort(x).at[i].add(1).cumsum(1), jnp.fft.fft(x), i.astype(jnp.uint32) // 2


def test_upstream_has_only_stock_dialects_and_reads_back():
    lowered = hf.lower(program, X, INDICES, target="upstream")
    dialects = {op.name.partition(".")[0] for op in lowered.module.walk()}
    assert dialects <= {"builtin", "func", "arith", "math", "complex", "tensor", "scf", "linalg"}
    assert str(hf.parse(str(lowered))) == str(lowered)
    filecheck(
        lowered,
        """
        CHECK: @main(%arg0: tensor<5x6xf32> {bufferization.writable = false, jax.arg_info = "x"}
        CHECK-SAME: tensor<3xi32> {{.*}}typeconv.original_type = tensor<3xui32>
        """,
    )


def test_iree_gets_its_own_ops_where_they_are_right():
    filecheck(
        hf.lower(program, X, INDICES, target="iree"),
        """
        CHECK-NOT: iree_linalg_ext.sort
        CHECK: flow.dispatch.workgroups
        CHECK: "iree_linalg_ext.scatter"{{.*}}
        CHECK: tensor<3xi1>
        CHECK: iree_linalg_ext.scan
        """,
    )


@pytest.mark.parametrize("target", ["upstream", "iree"])
def test_a_library_call_is_refused_with_the_way_out(target):
    with pytest.raises(hf.Error, match=r"routine 'lapack.*lower to the target linalg-ext"):
        hf.lower(hf.parse(LAPACK_CALL), target=target)


@pytest.mark.oracle
def test_locations_reach_stock_mlir():
    text = hf.lower(program, X, INDICES, target="upstream").text(locations=True)
    line = program.__code__.co_firstlineno + 1
    assert re.search(rf'test_output\.py":{line}:', mlir_opt(text, "--mlir-print-debuginfo"))


@pytest.mark.oracle
def test_xdsl_parses_the_generic_form():
    context = package("xdsl.context").Context()
    for name, dialect in package("xdsl.dialects").get_all_dialects().items():
        context.register_dialect(name, dialect)
    context.allow_unregistered = True  # for the few ops that it lacks
    text = hf.lower(program, X, INDICES, target="upstream").text(generic=True)
    module = package("xdsl.parser").Parser(context, text).parse_module()
    assert {"linalg.generic", "scf.for", "tensor.insert"} <= {op.name for op in module.walk()}


FOREIGN = """
func.func @main(%x: tensor<4xui32>) -> tensor<4xui32> {
  %0 = stablehlo.add %x, %x : tensor<4xui32>
  %1 = "lang.repeat"(%0) ({
  ^bb0(%y: tensor<4xui32>):
    %2 = stablehlo.divide %y, %x : tensor<4xui32>
    "lang.yield"(%2) : (tensor<4xui32>) -> ()
  }) {times = 3 : i32} : (tensor<4xui32>) -> tensor<4xui32>
  return %1 : tensor<4xui32>
}
"""


@pytest.mark.parametrize("target", ["linalg-ext", "upstream", "iree"])
def test_foreign_ops_pass_through_on_request(target):
    with pytest.raises(hf.Error, match=r"'lang\.repeat' is not a known op"):
        hf.lower(hf.parse(FOREIGN), target=target)
    filecheck(
        hf.lower(hf.parse(FOREIGN), target=target, allow_unregistered=True),
        """
        CHECK: arith.addi
        CHECK: "lang.repeat"
        CHECK-NEXT: tensor<4xui32>
        CHECK: arith.divui
        CHECK: "lang.yield"{{.*}}(tensor<4xui32>)
        CHECK: {times = 3 : i32} : (tensor<4xui32>) -> tensor<4xui32>
        """,
    )


@pytest.mark.parametrize("target", ["upstream", "iree"])
def test_our_engines_run_every_target(target, engine):
    def integer_scan_and_top(x, i):
        return *program(x, i), i.cumsum(), x.at[:, i].max(0.5), lax.top_k(x, 2)

    options = {"target": target, "engine": engine, "also": ["symbolic"]}
    hf.testing.assert_matches_jax(integer_scan_and_top, X, INDICES, **options)


def test_lowering_for_iree_warns_of_packed_arguments():
    with pytest.warns(UserWarning, match="IREE packs tensor<3xi4>"):
        hf.lower(lambda x: x.astype(jnp.int8), jnp.zeros(3, jnp.int4), target="iree")


def test_iree_refuses_the_general_eigenproblem():
    with pytest.raises(hf.Error, match="lower to the target upstream"):
        hf.lower(jnp.linalg.eigvals, X[:, :5], target="iree")


VENDOR = """
module attributes {acme.chip = #acme.chip<"x">, acme.list = [1, {type = !acme.t<3>}], bare} {
  func.func private @elsewhere(tensor<2xf32> {acme.role = #acme.role<a>}) -> tensor<2xf32>
  func.func @main(%x: tensor<2xf32, #acme.tiled> {acme.role = #acme.role<input>, bare})
      -> (tensor<2xf32> {acme.role = #acme.role<output>}) attributes {acme.f = #acme.f} {
    %y = stablehlo.negate %x {acme.op = #acme.op<1>} : (tensor<2xf32, #acme.tiled>) -> tensor<2xf32>
    %z = call @elsewhere(%y) {acme.call = #acme.call<1>} : (tensor<2xf32>) -> tensor<2xf32>
    %w = arith.addf %z, %z {acme.op = #acme.op<2>} : tensor<2xf32>
    return %w : tensor<2xf32>
  }
}
"""


@pytest.mark.oracle
@pytest.mark.parametrize("target", ["linalg-ext", "upstream", "iree"])
def test_stock_mlir_takes_vendors_attributes_and_declarations(target):
    assert '"#acme.role<input>"' in mlir_opt(hf.lower(hf.parse(VENDOR), target=target))


def test_a_vendors_attributes_and_types_stay_on_request():
    assert "= #acme.role<input>" in str(hf.lower(hf.parse(VENDOR), allow_unregistered=True))
    text = "func.func @main(%x: !acme.handle) -> !acme.handle { return %x : !acme.handle }"
    with pytest.raises(hf.Error, match=r"!acme\.handle, which the target does not know"):
        hf.lower(hf.parse(text), target="upstream")


def test_saved_output_for_iree_runs_in_a_new_process(tmp_path):
    hf.lower(program, X, INDICES, target="iree").write(tmp_path / "f.mlir")
    np.savez(tmp_path / "in.npz", X, INDICES)
    code = """if True:
        import hlo_frontend as hf, numpy as np
        np.savez("out.npz", *hf.lower("f.mlir").compile()(*np.load("in.npz").values()))
    """
    run(sys.executable, "-c", code, folder=tmp_path)
    for ours, theirs in zip(
        np.load(tmp_path / "out.npz").values(), program(X, INDICES), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("target", ["linalg-ext", "upstream", "iree"])
def test_saved_output_for_iree_lowers_to_each_target(target, engine):
    specs = jax.export.symbolic_args_specs((X, INDICES), ("n, 6", "m"))
    saved = str(hf.lower(hf.export(program, *specs), target="iree"))
    lowered = hf.lower(hf.parse(saved), target=target)
    assert ("flow." in str(lowered)) == (target != "upstream")
    for ours, theirs in zip(lowered.compile(engine)(X, INDICES), program(X, INDICES), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
