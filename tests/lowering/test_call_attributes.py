"""What a custom call says of its API, its layouts, its aliases and its sizes must hold."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg
from op_samples import Sample, call, lapack

import hlo_frontend as hf

M, TOKEN = "tensor<2x2xf32>", "!stablehlo.token"


def text(attributes, operands, results):
    return Sample("custom_call", "", attributes).text(operands, results)


def layouts(operands, results):
    def spell(orders):
        return ", ".join(f"dense<{x or ''}> : tensor<{len(x)}xindex>" for x in orders)

    return f"operand_layouts = [{spell(operands)}], result_layouts = [{spell(results)}]"


def alias(result, operand):
    return (
        "output_operand_aliases = [#stablehlo.output_operand_alias<"
        f"output_tuple_indices = {result}, operand_index = {operand}, operand_tuple_indices = []>]"
    )


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("api_version = 9 : i32", "api_version"),
        ('api_version = 4 : i32, backend_config = "x"', "backend_config"),
        ("api_version = 1 : i32, backend_config = {a = 1}", "backend_config"),
        ("backend_config = 3", "backend_config"),
        (layouts([[0, 1]], [[0, 1]]), "needs 2 operand_layouts"),
        (layouts([[0, 1], [0]], [[1, 1]]), "permutation"),
        (alias([], 2), "that it lacks"),
        (alias([0], 0), "that it lacks"),
        (alias([], 1), "in the place of"),
    ],
)
def test_malformed_attributes_are_refused(attributes, message):
    with pytest.raises(hf.Error, match=message):
        hf.parse(text(call("any", attributes), [M, "tensor<2xf32>"], [M]))


def test_layouts_and_aliases_stay_valid_without_the_tokens():
    attributes = f"{layouts([[], [0, 1]], [[], [0, 1]])}, {alias([1], 1)}"
    normal = hf.opt(text(call("any", attributes), [TOKEN, M], [TOKEN, M]), "hlo-normalize")
    assert layouts([[0, 1]], [[0, 1]]) in str(hf.parse(normal))


def test_a_lapack_call_on_a_row_major_matrix_is_refused():
    def potrf(order):
        attributes = f"{lapack('spotrf', uplo='L')}, {layouts([order], [order, []])}"
        return hf.lower(hf.parse(text(attributes, [M], [M, "tensor<i32>"])))

    potrf([0, 1])
    with pytest.raises(hf.Error, match=r"needs the layout \[0, 1\]"):
        potrf([1, 0])


@pytest.mark.parametrize("shape", [(1, 3, 3), (3, 3, 3), (2, 1, 1), (2, 3, 2)])
def test_a_library_routine_checks_its_sizes(shape, engine):
    results = ["tensor<2x3x3xf32>", "tensor<2x3xf32>", "tensor<2xi32>"]
    source = text(lapack("ssyevd", mode="V", uplo="L"), ["tensor<?x?x?xf32>"], results)
    program = hf.lower(hf.parse(source)).compile(engine)
    assert program(np.ones((2, 3, 3), np.float32))[1][1, 2] == pytest.approx(3)
    with pytest.raises(hf.Error, match=r"do not fit|square"):
        program(np.ones(shape, np.float32))


def test_a_shape_operand_must_be_the_shape_of_its_result(engine):
    attributes = call("mhlo.tan", "indices_of_shape_operands = dense<1> : tensor<1xi64>")
    source = text(attributes, ["tensor<?xf32>", "tensor<1xi32>"], ["tensor<?xf32>"])
    program = hf.lower(hf.parse(source)).compile(engine)
    assert program(np.zeros(3, np.float32), np.int32([3]))[0].tolist() == [0, 0, 0]
    with pytest.raises(hf.Error, match="shape operand"):
        program(np.zeros(3, np.float32), np.int32([4]))


ROUTINES = {
    "svd": lambda x: [abs(y) for y in jnp.linalg.svd(x[:, 1:], full_matrices=False)],
    "full svd": lambda x: jnp.linalg.svd(x[:, :, 1:])[1],
    "singular values": lambda x: jnp.linalg.svd(x[:, 1:], compute_uv=False),
    "eigh": jnp.linalg.eigvalsh,
    "eig": lambda x: jnp.sort(abs(jnp.linalg.eig(x)[0])),
    "eigvals": lambda x: jnp.sort(abs(jnp.linalg.eigvals(x))),
    "schur": lambda x: jnp.trace(linalg.schur(x, compute_schur_vectors=False)[0], 0, 1, 2),
    "hessenberg": linalg.hessenberg,
    "tridiagonal": linalg.tridiagonal,
    "pivoted qr": lambda x: linalg.qr(x[:, 1:], pivoting=True),
}


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("name", ROUTINES)
def test_what_jax_emits_fits(name, dtype):
    x = np.random.default_rng(0).normal(size=(2, 3, 3)).astype(dtype)
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 3, 3"), dtype)
    results = hf.lower(ROUTINES[name], batch).compile("numpy")(x)
    for ours, theirs in zip(*map(jax.tree.leaves, (results, ROUTINES[name](x))), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
