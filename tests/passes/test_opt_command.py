import pytest
from commands import ADD, FORMS, in_process
from support import filecheck

import hlo_frontend as hf

SQUARE = """\
func.func @f(%x: tensor<4xf32>, %s: f32) -> (tensor<4xf32>, f32) {
  %0 = arith.mulf %x, %x : tensor<4xf32>
  %1 = arith.mulf %s, %s : f32
  return %0, %1 : tensor<4xf32>, f32
}
"""
BROKEN = SQUARE.replace("%s, %s", "%s, %t")


@pytest.fixture
def opt(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *flags):
        (tmp_path / "in.mlir").write_text(text)
        return in_process(capsys, "opt", *flags, "in.mlir")

    return run


@pytest.mark.parametrize(
    "flags",
    [
        ["--linalg-convert-to-dps", "--linalg-specialize-generic-ops"],
        ["-linalg-convert-to-dps=keep-from-elements=true", "-linalg-specialize-generic-ops"],
        [
            "--lower-quant-ops=saturate round-half-even=false",
            "--linalg-convert-to-dps",
            "--linalg-specialize-generic-ops",
        ],
        [
            "--pass-pipeline",
            "builtin.module(func.func(linalg-convert-to-dps{keep-from-elements}),"
            " linalg-specialize-generic-ops)",
        ],
    ],
)
def test_the_ways_to_name_passes(flags, opt):
    expected = hf.opt(SQUARE, "linalg-convert-to-dps", "linalg-specialize-generic-ops")
    assert "linalg.mul" in expected
    assert opt(SQUARE, *flags) == (0, expected, "")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--canonicalise", "did you mean 'canonicalize'?"),
        ("--cse=fast", "has no option 'fast'"),
        ("--lower-quant-ops=saturate=maybe", "'maybe' is not a valid value"),
        ("--pass-pipeline=builtin.module(cse", "cannot read the pipeline"),
        ("--pass-pipeline=gpu.module(cse)", "cannot nest passes under 'gpu.module'"),
    ],
)
def test_wrong_usage(flag, message, opt):
    done = opt(SQUARE, flag)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_each_part_of_a_split_file_stands_alone(opt):
    done = opt("// -----\n".join([SQUARE, BROKEN, SQUARE]), "--split-input-file")
    assert (done.status, done.out.count("func.func @f"), done.out.count("// -----")) == (1, 2, 2)
    assert done.err.startswith("in.mlir:9:23: error: use of undefined value '%t'")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (BROKEN.replace(": f32\n", ": f32 // expected-error {{undefined value}}\n"), None),
        ("// expected-error @+3 {{undefined}}\n" + BROKEN, None),
        (
            BROKEN.replace("  return", "// expected-error-re @above {{use {{.*}} '%t'}}\nreturn"),
            None,
        ),
        (BROKEN, "unexpected error: use of undefined"),
        ("// expected-error @+2 {{undefined}}\n" + BROKEN, "unexpected error"),
        ("// expected-error @below {{oops}}\n" + SQUARE, 'expected error "oops" was not produced'),
    ],
)
def test_verify_diagnostics(text, complaint, opt):
    done = opt(text, "--verify-diagnostics")
    assert done.status == (complaint is not None)
    assert complaint in done.err if complaint else done.err == ""


def test_what_it_can_show_on_the_way(opt):
    flags = "--mlir-print-op-generic", "--mlir-print-ir-after-all", "--mlir-timing", "--trace"
    done = opt(SQUARE, "--linalg-convert-to-dps", "--cse", *flags)
    assert '"linalg.generic"(' in done.out
    filecheck(
        done.err,
        """
        CHECK: in.mlir:2:3: elementwise_to_generic on 'arith.mulf' applied
        CHECK: in.mlir:3:3: elementwise_to_generic on 'arith.mulf' refused: its result is not
        CHECK: IR Dump After linalg-convert-to-dps
        CHECK: linalg.generic
        CHECK: IR Dump After cse
        CHECK: %)  linalg-convert-to-dps
        CHECK: 100.0%)  Total
        """,
    )


def test_the_list_of_passes_has_their_options(capsys):
    listing = in_process(capsys, "opt", "--list-passes").out
    filecheck(listing, "CHECK: --hlo-to-linalg\nCHECK: --lower-quant-ops\nCHECK: saturate=false")


def test_it_runs_the_hlo_passes_on_any_saved_form(opt, capsys):
    assert "linalg.generic" in opt(ADD, "--hlo-normalize", "--hlo-to-linalg").out
    done = in_process(capsys, "opt", FORMS / "hlo_short.txt", "--hlo-normalize")
    assert "stablehlo.sort" in done.out


def test_lower_applies_a_script(tmp_path, capsys):
    (tmp_path / "add.mlir").write_text(ADD)
    (tmp_path / "script.mlir").write_text("""
    !h = !transform.any_op
    transform.named_sequence @__transform_main(%root: !h {transform.readonly}) {
      %op = transform.structured.match interface{LinalgOp} in %root : (!h) -> !h
      %tiled:2 = transform.structured.tile_using_for %op tile_sizes [2] : (!h) -> (!h, !h)
      transform.yield
    }""")
    done = in_process(
        capsys, "lower", tmp_path / "add.mlir", "--transform", tmp_path / "script.mlir"
    )
    filecheck(done.out, "CHECK: scf.for\nCHECK: outs({{.*}} : tensor<2xf32>)")
