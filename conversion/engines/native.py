"""The `native` engine: generated code, through the cache, for this process or for a library."""

import os
import sys
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

import llvmlite

from conversion.codegen.options import Options
from conversion.codegen.signature import signature_of
from conversion.dialects.builtin import Module
from conversion.dialects.cf import Assert
from conversion.dialects.func import Func
from conversion.dialects.linalg_ext import LibraryCall
from conversion.engines.preparation import runnable
from conversion.ir import DenseElements, ExecutionError, Operation
from conversion.ir.attributes import LARGE_BYTES
from conversion.rewrite.passes import PASSES, paused_collector
from conversion.runtime.artifact import Artifact
from conversion.runtime.cache import cached
from conversion.runtime.jit import LoadedArtifact
from conversion.runtime.machine import Machine, host_machine
from conversion.runtime.routines import Routines
from conversion.syntax.printer import print_pieces
from conversion.weights.binding import with_weights


def native_executable(
    module: Module, options: Options, routines: Routines | None = None
) -> LoadedArtifact:
    return LoadedArtifact(artifact_for(module, host_machine(), options), routines)


def artifact_for(module: Module, machine: Machine, options: Options) -> Artifact:
    module = with_weights(module)

    def generated() -> Artifact:
        from conversion.codegen.generate import generate  # not needed on a cache hit

        return generate(runnable(module), machine, options)

    try:
        return cached(
            "artifact",
            partial(_key, module, machine, options),
            generated,
            partial(_weights, module),
        )
    except MemoryError:
        raise ExecutionError("there is not enough memory to compile the program") from None


def _weights(module: Module) -> list[bytes | memoryview]:
    values = (op.attributes.get("value") for op in module.skim())
    return [x.data for x in values if isinstance(x, DenseElements) and len(x.data) >= LARGE_BYTES]


def _key(module: Module, machine: Machine, options: Options) -> str:
    function = module.symbols()[options.entry]
    assert isinstance(function, Func)
    digest = sha256(
        ascii((machine, options, signature_of(function), llvmlite.__version__)).encode()
    )
    digest.update(_own_code() + _foreign_passes())
    with paused_collector():
        for piece in print_pieces(module):
            digest.update(piece.encode(errors="surrogateescape"))
        # Only these lines are in the key, so that editing a file does not always miss the cache.
        places = (op.location for op in module.skim() if options.profile or _may_be_quoted(op))
        digest.update(ascii([x.saved() for x in dict.fromkeys(places) if x]).encode())
    return digest.hexdigest()


def _may_be_quoted(op: Operation) -> bool:
    """Whether an error at run time may quote the op's source line."""
    is_static = all(value.type.is_static for value in (*op.operands, *op.results))
    return not is_static or isinstance(op, Assert | LibraryCall)


@cache
def _own_code() -> bytes:
    root, digest = Path(__file__).parents[2], sha256()
    for package in ("conversion", "typeconv"):
        for folder, inner, names in os.walk(root / package):  # `rglob` takes twice as long
            inner[:] = sorted(name for name in inner if name != "__pycache__")
            for name in sorted(name for name in names if name.endswith((".py", ".ll"))):
                with open(os.path.join(folder, name), "rb", buffering=0) as file:
                    digest.update(file.read())
    return digest.digest()


def _foreign_passes() -> bytes:
    """The source code of the passes that plug-ins have registered, for the cache key.

    A plug-in's lowerings show in the module, and its routines are bound later. But it may also
    replace a pass of code generation. A pass without a file gives random bytes, so nothing hits.
    """
    homes = {getattr(function, "__module__", "") for function in PASSES.values()}
    foreign = sorted(home for home in homes if home.partition(".")[0] != "conversion")
    files = [Path(getattr(sys.modules.get(home), "__file__", None) or "") for home in foreign]
    return b"".join(file.read_bytes() if file.is_file() else uuid4().bytes for file in files)
