"""Files as TensorFlow, IREE, PyTorch/XLA and older releases of MLIR write them."""

import shutil
import subprocess
import sys

import numpy as np
import oracles
import pytest
from commands import ADD, ROOT, in_process
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from support import run_text

import hlo_frontend as hf
from hlo_frontend.importers import converted, jaxlib_bridge
from hlo_frontend.importers.parts import parts_in

FILES = ROOT / "tests" / "files"
T = "tensor<4xf32>"
X = np.float32([1, 2, 3, 4])
W = f"dense<[1.0, 0.0, -1.0, 2.0]> : {T}"


def main(body, before="", takes=f"%x: {T}", gives=T):
    return f"{before}\nfunc.func @main({takes}) -> ({gives}) {{\n{body}\nreturn %r : {gives}\n}}\n"


def times(weights, before=""):
    return main(f"{weights}\n%r = stablehlo.multiply %x, %w : {T}", before)


def first(text, *args):
    return run_text(text.encode() if isinstance(text, str) else text, *args)[0].tolist()


def as_bytecode(text, *flags):
    command = [oracles.tool("mlir-opt"), "--emit-bytecode", "--allow-unregistered-dialect", *flags]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


# Globals, and other spellings of weights

GLOBALS = {
    "ml_program": times(
        f"%w = ml_program.global_load @w : {T}", f"ml_program.global private mutable @w({W}) : {T}"
    ),
    "nested": times(
        f"%w = ml_program.global_load_const @m::@w : {T}",
        f"module @m {{ ml_program.global public @w({W}) : {T} }}",
    ),
    "util": times(
        f"%w = util.global.load immutable @w : {T}", f"util.global private @w {{noinline}} = {W}"
    ),
    "util.func": times(f"%w = util.global.load @w : {T}", f"util.global private @w = {W}")
    .replace("func.func", "util.func public")
    .replace("return", "util.return"),
    "indirect": times(
        f"""%p = util.global.address @w : !util.ptr<{T}>
        %w = util.global.load.indirect %p : !util.ptr<{T}> -> {T}""",
        f"util.global private mutable @w = {W}",
    ),
    "initializer": times(
        f"%w = util.global.load @w : {T}",
        f"""util.global private @w : {T}
        util.initializer {{
          %c = stablehlo.constant {W}
          util.global.store %c, @w : {T}
          util.return
        }}""",
    ),
}
OTHERS = {
    "sparse": times(f"%w = stablehlo.constant sparse<[[0], [3], [2]], [1.0, 2.0, -1.0]> : {T}"),
    "foreign": times(
        f"%w = stablehlo.constant {W}",
        """llvm.module_flags [#llvm.mlir.module_flag<warning, "Debug Info Version", 3>]
        llvm.func @helper(%a: i32) -> i32
            attributes {note = "}"} {
          llvm.return %a : i32
        }
        gpu.module @kernels { gpu.func @k() kernel { gpu.return } }""",
    ),
}


@pytest.mark.parametrize("name", GLOBALS | OTHERS)
def test_weights_are_constants_that_xla_can_check(name):
    module = hf.parse((GLOBALS | OTHERS)[name])
    assert hf.lower(module).compile("numpy")(X)[0].tolist() == [1, 0, -3, 8]
    assert hf.check(module, X, engine="numpy").ok


@pytest.mark.oracle
@pytest.mark.parametrize("generic", [False, True])
def test_globals_go_to_iree_and_back(generic):
    texts = [hf.opt(text, generic=generic) for text in GLOBALS.values()]
    flags = ["--split-input-file", *["--mlir-print-op-generic"] * generic]
    joined = "// -----\n".join(texts).encode()
    done = subprocess.run([oracles.tool("iree-opt"), *flags], input=joined, capture_output=True)
    assert done.returncode == 0, done.stderr
    results = [first(part.text_in(done.stdout), X) for part in parts_in(done.stdout)]
    assert results == [[1, 0, -3, 8]] * len(GLOBALS)


def test_a_global_is_constant_only_for_an_entry_that_does_not_store_to_it():
    train = f"func.func @train(%x: {T}) {{\nml_program.global_store @w = %x : {T}\nreturn }}"
    module = hf.parse(GLOBALS["ml_program"] + train)
    assert hf.lower(module, entry="main").compile("numpy")(X)[0].tolist() == [1, 0, -3, 8]
    with pytest.raises(hf.Error, match="may change @w"):
        hf.lower(module)


def test_a_global_without_its_value_is_refused():
    with pytest.raises(hf.Error, match="the value of @w is not in the file"):
        first(GLOBALS["util"].replace(W, f'#stream.parameter.named<"m"::"w"> : {T}'), X)


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("", [[0, 0], [0, 0]]),
        ("1, 7", [[0, 0], [0, 7]]),
        ("[[0, 1], [1, 0]], 5", [[0, 5], [5, 0]]),
        ('[[1, 0], [0, 0]], "0x0203"', [[3, 0], [2, 0]]),
    ],
)
def test_sparse_constants(literal, expected):
    body = f"%r = stablehlo.constant sparse<{literal}> : tensor<2x2xi8>"
    assert first(main(body, takes="", gives="tensor<2x2xi8>")) == expected


def test_a_sparse_index_outside_its_tensor_is_refused():
    with pytest.raises(hf.Error, match=r"index \[4\] is outside"):
        hf.parse(OTHERS["sparse"].replace("[3]", "[4]"))


def test_an_unused_op_in_the_generic_form_stays_only_if_foreign_ops_are_allowed():
    module = hf.parse('"acme.table"() <{sym_name = "t", of = @a::@"b c"}> : () -> ()\n' + ADD)
    assert "acme" not in str(hf.lower(module))
    assert 'of = @a::@"b c"' in str(hf.lower(module, allow_unregistered=True))


# Types and older spellings


@pytest.mark.parametrize(
    "encoding", ['{a = [1, 2], b = "x>"}', "[1, 2]", "3 : i32", "dense<1> : tensor<2xi8>"]
)
def test_any_attribute_may_be_an_encoding(encoding):
    assert first(ADD.replace("xf32>", f"xf32, {encoding}>"), X) == [2, 4, 6, 8]


@pytest.mark.parametrize(
    "sizes",
    [
        "operand_segment_sizes = dense<[1, 0, 0, 0]> : vector<4xi32>",
        "odsOperandSegmentSizes = [1, 0, 0, 0]",
    ],
)
def test_older_segment_sizes(sizes):
    lists = "static_offsets = [1], static_sizes = [2], static_strides = [2]"
    body = f'%r = "tensor.extract_slice"(%x) <{{{sizes}, {lists}}}> : ({T}) -> tensor<2xf32>'
    assert first(main(body, gives="tensor<2xf32>"), X) == [2, 4]


SCALES = "{{5.000000e-01,2.000000e+00:1},{1.000000e+00,4.000000e+00}}"
BLOCKED = f"tensor<2x4x!quant.uniform<i8:f32:{{0:1,1:2}}, {SCALES}>>"


@pytest.mark.parametrize("engine", ["numpy", "native"])
def test_sub_channel_quantization(engine):
    plain = "tensor<2x4xf32>"
    body = f"""%q = stablehlo.uniform_quantize %x : ({plain}) -> {BLOCKED}
    %r = stablehlo.uniform_dequantize %q : ({BLOCKED}) -> {plain}"""
    text = main(body, takes=f"%x: {plain}", gives=plain)
    assert BLOCKED in str(hf.parse(text))
    [y] = run_text(text, np.full((2, 4), 2.7, np.float32), engine=engine)
    assert y.tolist() == [[2.5, 2.5, 2, 2], [3, 3, 4, 4]]


def test_a_product_with_sub_channel_weights():
    weights = BLOCKED.replace(":1}", "}")
    body = f"""%w = stablehlo.constant() {{value = dense<3> : tensor<2x4xi8>}} : () -> {weights}
    %r = stablehlo.dot_general %x, %w, contracting_dims = [0] x [1]
      : ({T}, {weights}) -> tensor<2xf32>"""
    assert first(main(body, gives="tensor<2xf32>"), X) == [46.5, 93]
    with pytest.raises(hf.Error, match="a scale for each block"):
        hf.parse(
            main(f"%r = stablehlo.add %x, %x : {weights}", takes=f"%x: {weights}", gives=weights)
        )


def test_a_fusion_that_captures_and_a_tuple_through_scf():
    body = f"""%t = stablehlo.tuple %x : tuple<{T}>
    %u = scf.if %p -> tuple<{T}> {{
      %f = "mhlo.fusion"(%x) ({{
        %n = mhlo.negate %x : {T}
        mhlo.return %n : {T} }}) : ({T}) -> {T}
      %v = stablehlo.tuple %f : tuple<{T}>
      scf.yield %v : tuple<{T}>
    }} else {{ scf.yield %t : tuple<{T}> }}
    %r = stablehlo.get_tuple_element %u[0] : (tuple<{T}>) -> {T}"""
    text = main(body, takes=f"%x: {T}, %p: i1")
    assert [first(text, X, p)[0] for p in (np.True_, np.False_)] == [-1, 1]


SHAPES = main(
    """%s = shape.shape_of %x : tensor<?x3xf32> -> !shape.shape
    %two = shape.const_size 2
    %one = arith.constant 1 : index
    %n = shape.dim %x, %one : tensor<?x3xf32>, index -> index
    %m = shape.index_to_size %n
    %sum = shape.add %m, %two : !shape.size, !shape.size -> !shape.size
    %all = shape.reduce(%s, %two) : !shape.shape -> !shape.size {
    ^bb0(%axis: index, %size: !shape.size, %so_far: !shape.size):
      %next = shape.mul %size, %so_far : !shape.size, !shape.size -> !shape.size
      shape.yield %next : !shape.size
    }
    %part = shape.div %all, %sum : !shape.size, !shape.size -> !shape.size
    %e = shape.from_extents %sum, %part : !shape.size, !shape.size
    %most = shape.max %e, %s : !shape.shape, !shape.shape -> !shape.shape
    %same = shape.meet %s, %s, error = "differ" : !shape.shape, !shape.shape -> !shape.shape
    %head, %tail = "shape.split_at"(%same, %one)
      : (!shape.shape, index) -> (!shape.shape, !shape.shape)
    %pair = shape.with_shape %x, %head : tensor<?x3xf32>, !shape.shape
    %own = shape.shape_of %pair : !shape.value_shape -> !shape.shape
    %fits = shape.is_broadcastable %s, %tail : !shape.shape, !shape.shape
    %differ = shape.shape_eq %s, %tail : !shape.shape, !shape.shape
    %told = arith.xori %fits, %differ : i1
    %sure = shape.cstr_require %told, "wrong answers"
    %both = shape.concat %most, %own : !shape.shape, !shape.shape -> !shape.shape
    %r = shape.to_extent_tensor %both : !shape.shape -> tensor<3xindex>""",
    takes="%x: tensor<?x3xf32>",
    gives="tensor<3xindex>",
)


@pytest.mark.oracle
def test_shapes_and_sizes_as_stock_mlir_spells_them():
    for text in (
        oracles.mlir_opt(hf.opt(SHAPES)),
        oracles.mlir_opt(SHAPES, "--mlir-print-op-generic"),
    ):
        assert first(text, np.ones((4, 3), np.float32)) == [5, 4, 4]


# Forms that jaxlib reads


@pytest.mark.parametrize(
    "text",
    [
        "twice {\n x = f32[4] parameter(0)\n ROOT y = f32[4] add(x, x)\n}",
        "x = f32[4] parameter(0)\nROOT y = f32[4] add(x, x)",
        "// a note\n%f.1 (x: f32[4]) -> f32[4]{0} {\n %x = f32[4]{0} parameter(0)\n"
        " ROOT %y = f32[4]{0} add(%x, %x)\n}",
    ],
)
def test_hlo_text_without_a_header(text):
    assert first(text, X) == [2, 4, 6, 8]


def test_vhlo_text():
    artifact = stablehlo.serialize_portable_artifact_str(ADD, "1.0.0")
    module = ir.Module.parse(artifact, jaxlib_bridge._context())
    for generic in False, True:
        assert first(module.operation.get_asm(print_generic_op_form=generic), X) == [2, 4, 6, 8]


@pytest.mark.parametrize(("shape", "expected"), [("<=24", (12,)), ("<=8,3", (4, 3))])
def test_a_bounded_reshape(shape, expected):
    text = f"""ENTRY e {{
      x = f32[4,6] parameter(0)
      n = s32[] parameter(1)
      d = f32[<=4,6] set-dimension-size(x, n), dimensions={{0}}
      ROOT r = f32[{shape}] reshape(d)
    }}"""
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    assert first(text, x, np.int32(2)) == x[:2].reshape(expected).tolist()


def test_a_reshape_with_two_bounded_sizes():
    old, new = (
        "tensor<?x6x?xf32, #mhlo.type_extensions<bounds = [4, ?, 5]>>",
        "tensor<?x3x?xf32, #stablehlo.bounds<8, ?, 5>>",
    )
    text = main(f"%r = mhlo.reshape %x : ({old}) -> {new}", takes=f"%x: {old}", gives=new)
    x = np.arange(36, dtype=np.float32).reshape(3, 6, 2)
    assert first(text, x) == x.reshape(6, 3, 2).tolist()


def test_the_quantize_calls_of_pytorch():
    x = np.full((2, 5), 0.3, np.float32)
    assert first((FILES / "quantize_calls.hlo").read_bytes(), x)[0] == [0.25] * 5


def test_an_optimized_proto_of_tensorflow_is_read_unless_it_lacks_its_constants():
    assert first((FILES / "without_constants.hlo.pb").read_bytes(), X[:2]) == [1, 4]
    with pytest.raises(hf.Error, match=r"(?s)elided.*optimized_hlo_serialized"):
        hf.load(FILES / "stripped.hlo.pb")


@pytest.mark.oracle
def test_bytecode_of_a_dialect_that_jaxlib_lacks():
    text = main(f"%r = ml_program.global_load @w : {T}", f"ml_program.global private @w({W}) : {T}")
    assert first(as_bytecode(text, "--emit-bytecode-version=1"), X) == [1, 0, -1, 2]
    with pytest.raises(hf.Error, match=r"uses the dialect 'ml_program', which jaxlib .* lacks"):
        hf.parse(as_bytecode(text))


def test_a_private_name_that_jaxlib_has_moved_is_the_cause(monkeypatch, tmp_path):
    monkeypatch.delattr(jaxlib_bridge._jax_mlir_ext, "register_dialects")
    with pytest.raises(hf.Error, match="moved a private name"):
        converted._write_as_text(converted.Form.BYTECODE, tmp_path, tmp_path)


# SavedModels


@pytest.fixture
def saved_model(tmp_path):
    oracles.package("google.protobuf"), oracles.package("google_crc32c")
    return shutil.copytree(FILES / "saved_model", tmp_path / "model")


@pytest.mark.oracle
def test_a_saved_model_with_variables(saved_model):
    with pytest.warns(UserWarning, match="'plain' is left out.*Erf"):
        module = hf.load(saved_model)
    total, y = hf.lower(module).compile("numpy")(np.ones((2, 3), np.float32))
    assert (total, y.tolist()) == (6, [[7, 8], [7, 8]])
    assert hf.lower(module, entry="scale").compile("numpy")(np.int32([2, 3]))[0].tolist() == [
        2.5,
        -2.5,
    ]


@pytest.mark.oracle
@pytest.mark.filterwarnings("ignore:the signature")
@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00001"])
def test_a_changed_byte_among_the_variables_is_found(name, saved_model):
    data = (path := saved_model / "variables" / name).read_bytes()
    path.write_bytes(data[:3] + bytes([data[3] ^ 1]) + data[4:])
    with pytest.raises(hf.Error, match="damaged"):
        hf.load(saved_model)


def test_a_saved_model_names_the_extra_that_it_needs(monkeypatch):
    for name in [x for x in sys.modules if x.startswith("hlo_frontend.importers.saved_model.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "google_crc32c", None)
    with pytest.raises(hf.Error, match=r"hlo-frontend\[saved-model\]"):
        hf.load(FILES / "saved_model")


# Several modules in one file

TIMES = ADD.replace("add", "multiply")
WITH_RESOURCE = (
    'module @m {{\n{}}}\n{{-# dialect_resources: {{builtin: {{w: "0x04000000{}"}}}} #-}}\n'
)
BY_RESOURCE = times(f"%w = stablehlo.constant dense_resource<w> : {T}")
SEVERAL = {
    "separated": f"// RUN: x\n// -----\n{ADD}// -----\n{TIMES}\n// -----\n",
    "named alike": f"!t = {T}\nmodule @m {{\n{ADD}}}\nmodule @m {{\n{TIMES.replace(T, '!t')}}}",
    "wrapped": f"module attributes {{a.b = 1}} {{\nmodule {{\n{ADD}}}\nmodule {{\n{TIMES}}}\n}}",
    "resources": "".join(
        WITH_RESOURCE.format(BY_RESOURCE, w.tobytes().hex()) for w in (X * 0 + 2, X)
    ),
    "hlo": "".join(
        f"HloModule m\nENTRY e {{\n x = f32[4] parameter(0)\n ROOT y = f32[4] {op}(x, x)\n}}\n"
        for op in ("add", "multiply")
    ),
}


@pytest.mark.parametrize("name", SEVERAL)
def test_several_modules_are_lowered_only_on_request(name, tmp_path, capsys):
    (path := tmp_path / "m.mlir").write_text(SEVERAL[name])
    refused = in_process(capsys, "lower", path)
    assert (
        refused.status == 1 and "2 modules" in refused.err and "--split-input-file" in refused.err
    )
    parts = in_process(capsys, "lower", path, "--split-input-file").out.split("// -----\n")
    assert [first(part, X) for part in parts] == [[2, 4, 6, 8], [1, 4, 9, 16]]


def test_a_batch_converts_each_module_and_a_bad_one_costs_no_other(tmp_path):
    (path := tmp_path / "m.mlir").write_text(f"{ADD}// -----\n{ADD[:-3]}\n// -----\n{TIMES}")
    report = hf.batch.convert(path, tmp_path / "out", jobs=1)
    assert [file.status for file in report.files] == ["converted", "failed", "converted"]
    assert f"{path}:9:" in report.files[1].error
    assert first((tmp_path / "out" / "m.3.mlir").read_text(), X) == [1, 4, 9, 16]


# Places in which a batch cannot run


@pytest.mark.oracle
def test_a_scheduler_without_workers_ends_a_batch_after_the_time_limit(tmp_path):
    (path := tmp_path / "m.mlir").write_text(ADD)
    settings = {
        "processes": False,
        "protocol": "tcp",
        "dashboard_address": None,
        "scheduler_port": 0,
    }
    with (
        oracles.package("distributed").LocalCluster(
            n_workers=0, host="127.0.0.1", **settings
        ) as cluster,
        pytest.warns(UserWarning, match="has no workers; waiting"),
        pytest.raises(hf.Error, match=r"no workers after 0\.1 s"),
    ):
        hf.batch.convert(path, tmp_path / "out", scheduler=cluster.scheduler_address, timeout=0.1)


def test_without_posix_a_command_says_so_in_one_line(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "fcntl", None)
    for arguments in ["batch", FILES, "-o", tmp_path], ["lower", FILES / "quantize_calls.hlo"]:
        [line] = in_process(capsys, *arguments).err.splitlines()
        assert "needs a POSIX system" in line


@pytest.mark.parametrize("read", [f"util.global.load @v : {T}", f"func.call @get() : () -> {T}"])
def test_a_global_that_is_read_before_its_initializer_is_refused(read):
    before = f"""util.global private mutable @v = {W}
    util.global private @w : {T}
    func.func private @get() -> {T} {{
      %v = util.global.load @v : {T}
      return %v : {T}
    }}
    util.initializer {{
      %v = {read}
      util.global.store %v, @w : {T}
      util.return
    }}
    util.initializer {{
      %c = stablehlo.constant dense<5.0> : {T}
      util.global.store %c, @v : {T}
      util.return
    }}"""
    with pytest.raises(hf.Error, match="may change @v"):
        hf.lower(hf.parse(times(f"%w = util.global.load @w : {T}", before)))


def test_an_initializer_may_set_a_global_in_a_function_that_it_calls():
    before = f"""util.global private mutable @w : {T}
    func.func private @set() {{
      %c = stablehlo.constant {W}
      util.global.store %c, @w : {T}
      return
    }}
    util.initializer {{
      func.call @set() : () -> ()
      util.return
    }}"""
    assert first(times(f"%w = util.global.load @w : {T}", before), X) == [1, 0, -3, 8]
