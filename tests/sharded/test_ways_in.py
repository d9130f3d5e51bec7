"""What readers, the command line and `check` must know of a module's devices."""

import jax
import numpy as np
from device_texts import collective, combining, numbers, table
from support import run_text

import hlo_frontend as hf
from hlo_frontend.source import parameters_of

X = numbers(4, 50) / 999
SUM = collective("all_reduce", [X], table([[0, 1, 2, 3]]), combining())


def test_the_header_of_hlo_text_counts_the_devices():
    text = "HloModule m, replica_count=3\nENTRY e {\n  ROOT r = u32[] replica-id()\n}"
    np.testing.assert_array_equal(run_text(text)[0], [0, 1, 2])


def test_a_parameter_has_the_leading_axis():
    assert [x.type.shape for x in parameters_of(hf.parse(SUM))] == [X.shape]


def test_an_export_is_checked_on_more_devices_than_this_process_has():
    mesh, spec = jax.sharding.AbstractMesh((4,), ("i",)), jax.P("i")
    total = jax.shard_map(lambda x: jax.lax.psum(x, "i"), mesh=mesh, in_specs=spec, out_specs=spec)
    shape = jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=jax.NamedSharding(mesh, spec))
    assert hf.check(jax.export.export(jax.jit(total))(shape), X, engine="numpy").ok


def test_a_mismatch_after_a_collective_is_traced_to_its_op():
    text = SUM.replace("return %r#0", "%y = stablehlo.tanh %r#0 : tensor<50xf32>\nreturn %y")
    report = hf.check(hf.parse(text), X, engine="numpy", rtol=0, atol=0)
    assert "stablehlo.tanh" in str(report.culprit)
