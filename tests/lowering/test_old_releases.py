"""Modules of JAX 0.4, against what those releases computed. Today's jaxlib cannot run them."""

import base64
import json
import lzma
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from support import one_op, run_text, sample, tensor

import hlo_frontend as hf

pytestmark = pytest.mark.slow

SAMPLES = {
    f"{path.name.partition('.')[0]}-{name}": saved
    for path in sorted((Path(__file__).parents[1] / "releases").glob("*.json.xz"))
    for name, saved in json.loads(lzma.decompress(path.read_bytes())).items()
}
REFUSED = {
    r".*any-length.*symbolic": "needs static sizes on the axes it transforms",
    # That release wrote nonsense as these calls' batch size, and could not run them either.
    r"jax_0_4_38-(hessenberg|tridiagonal).*symbolic": "does not say how large its results are",
}


def arrays(saved, key):
    return [np.frombuffer(base64.b64decode(x), dtype).reshape(at) for dtype, at, x in saved[key]]


def first(pattern):
    return next(saved for name, saved in SAMPLES.items() if re.search(pattern, name))


def assert_gives_saved_results(source, saved, engine="numpy", target="linalg-ext"):
    results = hf.lower(source, target=target).compile(engine)(*arrays(saved, "inputs"))
    for result, expected in zip(results, arrays(saved, "results"), strict=True):
        tolerance = 200 * np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_module_gives_what_its_release_gave(name):
    saved = SAMPLES[name]
    if cause := next((x for pattern, x in REFUSED.items() if re.fullmatch(pattern, name)), None):
        with pytest.raises(hf.Error, match=cause):
            hf.lower(hf.parse(saved["module"]))
    else:
        assert_gives_saved_results(hf.parse(saved["module"]), saved)


@pytest.mark.parametrize("pattern", ["13-irfft2.*symbolic", "13-ducc-rfftn", "30-qr-.*symbolic"])
def test_a_module_lowers_to_stock_mlir_and_compiles(pattern):
    saved = first(pattern)
    assert_gives_saved_results(hf.parse(saved["module"]), saved, "native", "upstream")


@pytest.mark.parametrize("name", [name for name, saved in SAMPLES.items() if "artifact" in saved])
def test_an_artifact_that_names_mlir_as_its_producer_loads(name, tmp_path):
    """Until the spring of 2023, artifacts did not say that StableHLO wrote them."""
    data, path = base64.b64decode(SAMPLES[name]["artifact"]), tmp_path / "module"
    assert data.count(b"StableHLO_v0.9.0\0") == 1
    path.write_bytes(data.replace(b"StableHLO_v0.9.0\0", b"MLIRxxx-trunk\0"))
    assert_gives_saved_results(path, SAMPLES[name])


# LAPACK

A = sample("float32", 3, 3) + 6 * np.eye(3, dtype=np.float32)


def old_call(target, scalars, args, results, attributes=""):
    """A scalar that is None becomes the last argument."""
    names = [f"%a{i}" for i in range(len(args))]
    parameters = [f"{name}: {tensor(x)}" for name, x in zip(names, args, strict=True)]
    parameters += [f"%s{i}: tensor<i32>" for i, x in enumerate(scalars) if x is None]
    constants = (
        f"%s{i} = stablehlo.constant dense<{x}> : tensor<i32>\n"
        for i, x in enumerate(scalars)
        if x is not None
    )
    operands = ", ".join([*(f"%s{i}" for i in range(len(scalars))), *names])
    types = ", ".join([*["tensor<i32>"] * len(scalars), *map(tensor, args)])
    return f"""func.func @main({", ".join(parameters)}) -> ({", ".join(results)}) {{
      {"".join(constants)}
      %r:{len(results)} = stablehlo.custom_call @{target}({operands}) {{{attributes}}}
        : ({types}) -> ({", ".join(results)})
      return {", ".join(f"%r#{i}" for i in range(len(results)))} : {", ".join(results)}
    }}"""


def potrf(scalars=(1, 1, 3), target="lapack_spotrf", results=("tensor<i32>",), attributes=""):
    return old_call(target, scalars, [A], [tensor(A), *results], attributes)


def test_the_oldest_calls_give_a_tuple():
    members = "tensor<3x3xf32>, tensor<3xi32>, tensor<i32>"
    text = f"""func.func @main(%a: tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<3xi32>) {{
      %one = stablehlo.constant dense<1> : tensor<i32>
      %n = stablehlo.constant dense<3> : tensor<i32>
      %all = stablehlo.custom_call @lapack_sgetrf(%one, %n, %n, %a) {{
        api_version = 2 : i32,
        operand_layouts = [{"dense<> : tensor<0xindex>, " * 3} dense<[0, 1]> : tensor<2xindex>],
        result_layouts = [
          dense<[0, 1]> : tensor<2xindex>, dense<0> : tensor<1xindex>, dense<> : tensor<0xindex>],
        output_operand_aliases = [#stablehlo.output_operand_alias<
          output_tuple_indices = [0], operand_index = 3, operand_tuple_indices = []>]
      }} : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<3x3xf32>) -> tuple<{members}>
      %lu = stablehlo.get_tuple_element %all[0] : (tuple<{members}>) -> tensor<3x3xf32>
      %pivots = stablehlo.get_tuple_element %all[1] : (tuple<{members}>) -> tensor<3xi32>
      return %lu, %pivots : tensor<3x3xf32>, tensor<3xi32>
    }}"""
    (factors, pivots), expected = run_text(text, A[::-1]), scipy.linalg.lu_factor(A[::-1])
    np.testing.assert_allclose(factors, expected[0], rtol=1e-5)
    np.testing.assert_array_equal(pivots, expected[1] + 1)


def test_the_upper_cholesky_factor():
    factor, info = run_text(potrf((0, 1, 3)), A)
    np.testing.assert_allclose(np.triu(factor), scipy.linalg.cholesky(A), rtol=1e-5)
    assert info == 0


@pytest.mark.parametrize("alpha", [1, 0, -2 + 0.5j])
@pytest.mark.parametrize("target", ["blas_ctrsm", "blas_ctrsm_ffi", "lapack_ctrsm_ffi"])
def test_trsm_heeds_its_factor(target, alpha):
    a, rhs, alpha = A + 1j * A.T, sample("complex64", 3, 2), np.asarray(alpha, np.complex64)
    if alpha == 0:  # BLAS then reads neither matrix
        a[0, 0] = rhs[0, 0] = np.nan
    if target.endswith("ffi"):
        letters = {"diag": "N", "side": "L", "trans_x": "C", "uplo": "U"}
        options = ", ".join(f"{key} = {ord(x)} : ui8" for key, x in letters.items())
        args, scalars, attributes = [a, rhs, alpha], [], f"mhlo.backend_config = {{{options}}}"
    else:
        args, scalars, attributes = [alpha, a, rhs], [1, 0, 2, 0, 3, 2, 1], ""
    [x] = run_text(old_call(target, scalars, args, [tensor(rhs)], attributes), *args)
    expected = scipy.linalg.blas.ctrsm(alpha, a, rhs, trans_a=2)
    np.testing.assert_allclose(x, expected, rtol=1e-5, equal_nan=False)


SCALAR, ROWS, COLUMNS = (
    "dense<> : tensor<0xindex>",
    *(f"dense<{x}> : tensor<2xindex>" for x in ([1, 0], [0, 1])),
)
SCHUR = [tensor(A), *["tensor<3xf32>"] * 2, tensor(A), *["tensor<i32>"] * 2]
HESSENBERG = [tensor(A), "tensor<2xf32>", "tensor<i32>", "tensor<9xf32>"]
Q = [tensor(A), "tensor<i32>", "tensor<9xf32>"]
BAD_CALLS = {
    "operand 'n' that does not fit": potrf((1, 1, 2)),
    "operand 'batch' that does not fit": potrf((1, 2, 3)),
    "operand 'k' that": old_call("lapack_sorgqr", [1, 3, 3, 2, 9], [A, A[0]], Q),
    "operand 'lda' that": old_call("lapack_sgehrd", [3, 1, 3, 4, 1, 9], [A], HESSENBERG),
    "the whole matrix": old_call("lapack_sgehrd", [3, 2, 3, 3, 1, 9], [A], HESSENBERG),
    "cannot sort": old_call("lapack_sgees", [1, 3, ord("V"), ord("S")], [A], SCHUR),
    "unknown value 88 as its 'mode'": old_call("lapack_sgees", [1, 3, 88, 78], [A], SCHUR),
    "unknown value -1 as its 'uplo'": potrf((-1, 1, 3)),
    "needs a constant as its 'uplo'": potrf((None, 1, 3)),
    "must have 4 operands": potrf((1, 3)),
    "needs integers": old_call("lapack_spotrf", [1, 1], [A[0, 0], A], [tensor(A), "tensor<i32>"]),
    "needs matrices": old_call("lapack_spotrf", [1, 1, 3], [A[0]], [tensor(A), "tensor<i32>"]),
    "works on f64": potrf(target="lapack_dpotrf"),
    "not the declared": potrf(results=["tensor<2xi32>"]),
    "needs the layout": potrf(
        attributes=f"operand_layouts = [{SCALAR}, {SCALAR}, {SCALAR}, {ROWS}], "
        f"result_layouts = [{COLUMNS}, {SCALAR}]"
    ),
}


@pytest.mark.parametrize("cause", BAD_CALLS)
def test_a_lapack_call_that_makes_no_sense_is_refused(cause):
    with pytest.raises(hf.Error, match=cause):
        hf.lower(hf.parse(BAD_CALLS[cause]))


def test_a_size_that_only_the_run_knows_is_checked(engine):
    program = hf.lower(hf.parse(potrf((1, 1, None)))).compile(engine)
    assert program(A, np.int32(3))[1] == 0
    with pytest.raises(hf.Error, match="operand 'n' that does not fit"):
        program(A, np.int32(4))


# FFT


def with_descriptor(saved, change):
    def replaced(match):
        data = change(bytes(json.loads(match[1])))
        return f"dense<{list(data)}>"

    text, count = re.subn(r"dense<(\[[\d, ]{90,}\])>", replaced, saved["module"])
    assert count == 1
    return text


def words(*numbers, dtype="<u8"):
    return np.array(numbers, dtype).tobytes()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (words(2, 3, 5), words(2, 3, 6), "other sizes or strides"),
        (words(15, 5, 1), words(1, 2, 6), "other sizes or strides"),
        (words(1, 2, dtype="<u4"), words(1, 0, dtype="<u4"), "must transform the last axes"),
        (words(1, 2, dtype="<u4"), words(999, 2, dtype="<u4"), "damaged descriptor"),
    ],
)
def test_a_descriptor_that_does_not_fit_is_refused(old, new, cause):
    text = with_descriptor(first("ducc-fftn"), lambda data: data.replace(old, new))
    with pytest.raises(hf.Error, match=cause):
        hf.lower(hf.parse(text))


@pytest.mark.parametrize("pattern", ["ducc-irfftn", "13-ifft2"])
def test_no_damage_to_a_descriptor_gives_anything_but_an_error_of_ours(pattern):
    saved, refusals = first(pattern), 0
    for place in range(40):
        text = with_descriptor(saved, lambda x, i=place: x[:i] + b"\xf3" + x[i + 1 :])
        try:
            hf.lower(hf.parse(text))
        except hf.Error as error:
            assert "ducc_fft" in str(error) and "internal" not in str(error)
            refusals += 1
    assert refusals > 20


def test_a_descriptor_must_be_a_constant():
    args = [np.zeros(8, np.uint8), sample("complex64", 4)]
    text = one_op("stablehlo.custom_call", args, tensor(args[1]), 'call_target_name = "ducc_fft"')
    with pytest.raises(hf.Error, match="needs constant bytes"):
        hf.lower(hf.parse(text))


def test_an_fft_in_another_layout_is_refused():
    text = first("13-ifft2")["module"].replace("dense<[2, 1, 0]>", "dense<[1, 2, 0]>")
    with pytest.raises(hf.Error, match="needs row-major arrays"):
        hf.lower(hf.parse(text))
