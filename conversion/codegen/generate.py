"""The entry point of code generation."""

from conversion.codegen.library.interface import with_c_interface
from conversion.codegen.llvm.pieces import pieces_of
from conversion.codegen.llvm.program import write_program
from conversion.codegen.marks import entry_in, set_machine
from conversion.codegen.options import Options
from conversion.codegen.passes import steps_for
from conversion.codegen.profiling import COUNTERS
from conversion.codegen.signature import signature_of, with_donations
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.rewrite.passes import PassManager, paused_collector
from conversion.runtime.artifact import Artifact
from conversion.runtime.llvm import object_code, object_files
from conversion.runtime.machine import Machine


def generate(module: Module, machine: Machine, options: Options) -> Artifact:
    """Compiles the entry function for a machine. The module is not changed."""
    function = module.symbols()[options.entry]
    assert isinstance(function, Func)
    signature = signature_of(function)
    with paused_collector():
        loops = as_loops(module, machine, options)
        unit = write_program(loops)
    artifact = Artifact(
        machine=machine,
        code=(),
        imports=tuple(
            name for name in unit.declarations if not name.startswith(("llvm.", "subroutine."))
        ),
        signature=with_donations(signature, entry_in(loops)),
        globals=tuple(unit.globals.values()),
        host_calls=tuple(unit.host_calls),
        failures=tuple(unit.failures),
        arena_bytes=unit.arena_bytes,
        scratch_bytes=max(unit.scratch_bytes.values()),
        measured=loops.attributes.get(COUNTERS, ()),
    )
    if options.library is None:
        return artifact._replace(code=object_files(pieces_of(unit, machine.threads), machine))
    text = with_c_interface(unit, artifact, options.library)
    return artifact._replace(code=(object_code(text, machine, is_linked=True),))


def as_loops(module: Module, machine: Machine, options: Options) -> Module:
    module = module.clone()
    set_machine(module, machine)
    PassManager(steps_for(options)).run(module)
    return module
