import io
import json
import tracemalloc

import jax
import jax.numpy as jnp
import jaxlib.version
import numpy as np
import pytest
from commands import ADD, FORMS, as_process, in_process
from jaxlib import _hlo
from support import sample

import hlo_frontend as hf
from conversion.syntax import blobs
from hlo_frontend.checking.oracle import OracleError, run_on_xla

EXPECTED = json.loads((FORMS / "expected.json").read_text())
INPUT = np.array(EXPECTED["inputs"][0]["values"], np.float32)
X = np.arange(4, dtype=np.float32)


def run(source, *args, **options):
    return hf.lower(source, **options).compile("numpy")(*args)


def assert_gives_expected(path):
    for result, expected in zip(run(path, INPUT), EXPECTED["outputs"], strict=True):
        assert (result.dtype, list(result.shape)) == (expected["dtype"], expected["shape"])
        tolerance = EXPECTED["rtol"] if result.dtype.kind == "f" else 0
        np.testing.assert_allclose(result, expected["values"], rtol=tolerance, atol=tolerance)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="module"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("name", EXPECTED["files"])
def test_each_form_gives_the_expected_results_and_agrees_with_xla(name, saved):
    path = saved((FORMS / name).read_bytes())  # no ending gives the form away
    readers = EXPECTED["files"][name]["read_by_jaxlib"]
    if readers == ["0.12.1"] and jaxlib.version.__version_info__ < (0, 12):
        with pytest.raises(hf.Error, match="too new for the installed jaxlib"):
            hf.load(path)
    else:
        assert_gives_expected(path)
        assert hf.check(path, INPUT, engine="numpy").ok


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("empty.mlir", "no function @main"),
        ("truncated.mlir", ":13:46: error: expected"),
        ("truncated.mlirbc", "damaged or cut short"),
        ("hlo_elided_constant.txt", "--xla_dump_large_constants"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(name, cause, capsys):
    done = in_process(capsys, "lower", FORMS / "bad" / name)
    assert (done.status, done.out) == (1, "")
    assert name in done.err
    assert cause in done.err


def test_a_file_that_kills_jaxlib_costs_nothing_else():
    try:
        assert_gives_expected(FORMS / "bad" / "one_byte_changed.mlirbc")
    except hf.Error as error:
        assert "damaged" in str(error) or "jaxlib crashed" in str(error)
    assert_gives_expected(FORMS / "portable_1_17_0.mlirbc")


@pytest.mark.parametrize(
    "name", ["export_jax_0_10_2.bin", "hlo_proto_after.pb", "bytecode_jax_0_10_2.mlirbc"]
)
def test_a_binary_form_that_is_cut_short_is_refused(name, saved):
    data = (FORMS / name).read_bytes()
    for length in (3, 10, 70, len(data) // 3, len(data) // 2):
        with pytest.raises(hf.Error):
            hf.lower(saved(data[:length]))


AS_PEOPLE_SAVE = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("  ", "\t"),
    "comments": lambda text: "// modèle 模型 {...}\n" + text.replace("\n", " // ok\n", 2),
    "blank lines": lambda text: "\n\n" + text.replace("\n", "\n\n"),
    "no final newline": str.rstrip,
}


@pytest.mark.parametrize("change", AS_PEOPLE_SAVE)
@pytest.mark.parametrize("name", ["debug_locations.mlir", "dense_resource.mlir", "hlo_short.txt"])
def test_text_as_people_save_it(name, change, saved):
    text = AS_PEOPLE_SAVE[change]((FORMS / name).read_text())
    assert_gives_expected(saved(text, "模型 é.txt"))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32"])
def test_another_encoding_is_named_as_the_cause(encoding, saved):
    with pytest.raises(hf.Error, match="save it as UTF-8"):
        hf.load(saved(ADD.encode(encoding)))


def test_a_binary_form_on_standard_input():
    done = as_process("lower", "-", stdin=(FORMS / "export_jax_0_10_2.bin").read_bytes())
    assert (done.status, done.err) == (0, "")
    assert "linalg_ext.sort" in done.out


@pytest.mark.parametrize(
    "literal", ["dense_resource<__elided__>", 'opaque<"elided_large_const", "0xDEADBEEF">']
)
def test_an_elided_mlir_constant_is_refused(literal):
    with pytest.raises(hf.Error, match=r"(?s)elided.*print the module whole"):
        hf.parse(f"%0 = stablehlo.constant {literal} : tensor<4xf32>")


# Entries and calling conventions

TWO_FUNCTIONS = ADD.replace("@main", "@double") + ADD.replace("@main", '@"carré"').replace(
    "add", "multiply"
)


def test_the_only_public_function_is_the_entry():
    module = hf.parse(ADD.replace("@main", "@double"))
    assert run(module, X)[0].tolist() == [0, 2, 4, 6]
    assert hf.check(module, X, engine="numpy").ok


def test_one_of_several_functions_must_be_named(saved, capsys):
    path = saved(TWO_FUNCTIONS)
    with pytest.raises(hf.Error, match="one of: double, carré"):
        run(path, X)
    assert run(path, X, entry="carré")[0].tolist() == [0, 1, 4, 9]
    assert in_process(capsys, "check", path, "--entry", "carré", "--engine", "numpy").status == 0


def by_platform(x):
    return jax.lax.platform_dependent(
        x,
        cpu=lambda x: x + 1,
        tpu=lambda x: x * 10,
        cuda=lambda x: jnp.linalg.qr(jnp.diag(x))[1][0],
    )


def test_an_export_for_several_platforms_is_specialised(saved):
    exported = jax.export.export(jax.jit(by_platform), platforms=["cuda", "tpu", "cpu"])(X)
    for source in (saved(exported.serialize()), exported):
        np.testing.assert_array_equal(np.ravel(run(source, X)), X + 1)
        np.testing.assert_array_equal(np.ravel(run(source, X, platform="tpu")), X * 10)
        with pytest.raises(hf.Error, match="one of: cuda, tpu, cpu"):
            hf.lower(source, platform="rocm")
    text = saved(exported.mlir_module())
    np.testing.assert_array_equal(run(text, X, platform="1")[0], X * 10)
    with pytest.raises(hf.Error, match="position in the export's list"):
        hf.load(text, platform="tpu")


def test_an_export_takes_its_unused_arguments_too(saved):
    arguments = np.zeros((2, 3), np.uint8), X, np.float32(7), X + 1, np.zeros(2, jnp.bfloat16)
    exported = jax.export.export(jax.jit(lambda a, x, b, y, c: x * y))(*arguments)
    assert len(exported.module_kept_var_idx) == 2
    np.testing.assert_array_equal(run(saved(exported.serialize()), *arguments)[0], X * (X + 1))


def test_a_saved_export_with_symbolic_shapes_is_checked(saved):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), np.float32)
    exported = jax.export.export(jax.jit(lambda x: jnp.tanh(x).sum(0) + x))(spec)
    assert hf.check(saved(exported.serialize()), sample("f4", 5, 3), engine="numpy").ok


BITCAST = """HloModule m
ENTRY main {
  x = f32[2,3]{1,0} parameter(0)
  turned = f32[3,2]{0,1} bitcast(x)
  ROOT y = f32[3,2]{1,0} copy(turned)
}"""


def test_a_bitcast_between_layouts_moves_elements(saved):
    x = sample("f4", 2, 3)
    np.testing.assert_array_equal(run(saved(BITCAST), x)[0], x.T)


def attention(q, k):
    scores = jax.nn.softmax(jnp.einsum("bqh,bkh->bqk", q, k), axis=1)
    return jnp.einsum("bqk,bkh->hbq", scores, k), jax.lax.top_k(q, 2)[0], jax.scipy.special.erf(k)


def test_what_xla_has_optimised_still_gives_jaxs_results(saved):
    arguments = sample("f4", 2, 5, 4), sample("f4", 2, 6, 4, seed=1)
    text = jax.jit(attention).lower(*arguments).compile().as_text()
    proto = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    for content in (text, proto):
        for ours, theirs in zip(
            run(saved(content), *arguments), attention(*arguments), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
        assert hf.check(saved(content), *arguments, engine="numpy").ok


def test_a_module_that_xla_refuses_is_an_error_of_ours():
    call = "stablehlo.custom_call @nowhere(%x) : (tensor<4xf32>) -> tensor<4xf32>"
    module = hf.parse(ADD.replace("stablehlo.add %x, %x : tensor<4xf32>", call))
    with pytest.raises(OracleError, match="XLA cannot run the module"):
        run_on_xla(module, [X])


# Limits and large constants


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("module {" * 10_000, "nested more than 64"),
        (f"func.func private @f(tensor<{'1x' * 65}f32>)", "rank 65 is past the limit of 64"),
        ("func.func private @f(tensor<99999999x99999999xf32>)", r"2\^48 elements"),
        (f"func.func private @f({'tuple<' * 10_000}", "nested more than"),
        (f"module attributes {{a = {'[' * 10_000}", "nested more than"),
        (f"#m = affine_map<(i) -> (i{' mod 3' * 5000})>", "limit of 128 operators"),
    ],
    ids=["regions", "rank", "elements", "types", "attributes", "affine"],
)
def test_input_past_a_limit_is_refused(text, cause):
    with pytest.raises(hf.Error, match=cause):
        hf.parse(text)


def with_constant(literal, size):
    text = ADD.replace("%0 =", f"%c = stablehlo.constant {literal} : tensor<4xf32>\n  %0 =")
    return text.replace("%x, %x", "%x, %c").replace("<4x", f"<{size}x")


def peak_bytes_to_lower(path):
    str(hf.lower(hf.parse(ADD)))  # imports and grammars are no part of the cost
    tracemalloc.start()
    try:
        with path.with_suffix(".out").open("wb") as file:
            hf.lower(path).write(file)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_huge_splat_costs_no_memory(saved):
    assert peak_bytes_to_lower(saved(with_constant("dense<1.5>", 2**40))) < 4e6


def test_weights_are_held_once(saved):
    weights = sample("f4", 5_000_000)
    path = saved(with_constant(f'dense<"0x{weights.tobytes().hex()}">', weights.size))
    assert peak_bytes_to_lower(path) < 1.6 * weights.nbytes
    np.testing.assert_array_equal(run(path.with_suffix(".out"), weights)[0], 2 * weights)


@pytest.mark.parametrize("chunk", [97, 4099, 10_000, 1 << 20])
def test_blobs_are_found_wherever_the_chunks_end(chunk, monkeypatch):
    monkeypatch.setattr(blobs, "_CHUNK", chunk)
    first, second = (sample("u1", size).tobytes() for size in (3000, 5001))
    layout = 'a dense<"0x{}"> b = "0x{}" blob: "0x04000000{}" z'
    text = layout.format(first.hex(), first.hex(), second.hex()).encode()
    split = blobs.split_off_blobs(text[:5], io.BytesIO(text[5:]))
    assert split == (layout.format("@0", first.hex(), "@1").encode(), [first, second])


def test_a_damaged_blob_is_refused(saved):
    text = with_constant(f'dense<"0x{"AB" * 4000}">', 1000)
    for damaged in (text[:6000], text.replace('B">', 'Z">'), text.replace('AB">', '">')):
        with pytest.raises(hf.Error, match=r"hexadecimal|do not fill"):
            hf.load(saved(damaged))


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.complex64, jnp.bfloat16, np.float16])
def test_large_weights_come_through_a_binary_form_bit_for_bit(dtype, saved):
    weights = sample(dtype, 3, 3_000_000 // np.dtype(dtype).itemsize)
    exported = jax.export.export(jax.jit(lambda: (weights, weights[:, :9] + 1)))()
    large, small = run(saved(exported.mlir_module_serialized))
    assert (large.dtype, large.tobytes()) == (weights.dtype, weights.tobytes())
    np.testing.assert_array_equal(small, weights[:, :9] + 1)
