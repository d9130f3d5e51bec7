"""The passes that take a function from tensors to loops that LLVM has instructions for."""

from conversion.codegen import (
    blocking,
    fourier,
    lapack,
    legalize,
    loops,
    memrefs,
    outlining,
    polling,
    profiling,
    selection,
    sharing,
    strips,
)
from conversion.codegen.options import Options
from conversion.rewrite.passes import Step
from conversion.transforms import bufferize, checks, cleanup, quant
from conversion.transforms.fusion import into_named

PASS_MODULES = (
    blocking, bufferize, checks, cleanup, fourier, into_named, lapack, legalize, loops, memrefs,
    outlining, polling, profiling, quant, selection, sharing, strips,
)  # fmt: skip
"""Importing these registers their passes."""


def steps_for(options: Options) -> list[Step]:
    """The passes of code generation. The module must already name its machine."""
    return [
        Step("codegen-select-entry", {"entry": options.entry, "donate": options.donate}),
        Step("lower-quant-ops"),
        Step("strip-func-quant-types"),
        *[Step("codegen-call-lapack")] * (options.library is None),
        Step("codegen-expand-fft"),
        Step("linalg-fuse-into-named-ops"),
        Step("codegen-run-in-strips"),
        Step("bufferize", {"write_arguments": options.donate}),
        Step("generate-runtime-verification"),
        Step("codegen-simplify-memrefs"),
        Step("codegen-insert-polls"),
        Step("codegen-block-factorizations"),
        *[Step("codegen-measure-kernels")] * options.profile,
        Step("codegen-outline-kernels"),
        Step("convert-linalg-to-loops"),
        Step("codegen-share-kernels"),
        Step("codegen-legalize"),
    ]
