"""From a module that JAX hands over to a function of arrays, through `lower` and the engine."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.engines.outside import target_for
from conversion.engines.program import check_engine
from conversion.ir import Attribute, Error, ExecutionError
from conversion.runtime.arrays import Array, dtype_of
from hlo_frontend.device import settings
from hlo_frontend.device.buffers import record_for
from hlo_frontend.device.client import DEFAULT_MEMORY, MEMORIES, require_one_device
from hlo_frontend.device.saving import name_of, save
from hlo_frontend.dialect.distributed import holds_token
from hlo_frontend.importers.callbacks import bind_callbacks
from hlo_frontend.importers.closures import restore_arrays
from hlo_frontend.importers.text import parse_text
from hlo_frontend.jaxlib_release import jaxlib_release
from hlo_frontend.normalize.signatures import is_donated
from hlo_frontend.pipeline import lower
from hlo_frontend.plugins import load_plugin
from hlo_frontend.source import ImportedModule, entry_of
from typeconv import Shape, TensorType, Type

_TOKEN = np.empty(0, bool)
"""A token as JAX holds it. Calls are synchronous, so the engines need no tokens."""


class Program:
    """A module's entry function as jaxlib calls it: with tokens, and with donated buffers."""

    def __init__(self, module: Module, callbacks: Sequence[Callable[..., Any]]) -> None:
        entry = entry_of(module)
        inputs, results = entry.type.inputs, entry.type.results
        arguments = _attributes(entry, "arg_attrs", inputs)
        self.name = name_of(module)
        self.parameter_memories = list(map(_memory_kind, arguments))
        self.output_memories = list(map(_memory_kind, _attributes(entry, "res_attrs", results)))
        self.output_types = list(map(_array_type, results))
        self.outputs = [
            record_for(*type, MEMORIES[kind])
            for type, kind in zip(self.output_types, self.output_memories, strict=True)
        ]
        self.donated = [i for i, attributes in enumerate(arguments) if is_donated(attributes)]
        self._array_inputs = [i for i, type in enumerate(inputs) if not holds_token(type)]
        self._token_results = [i for i, type in enumerate(results) if holds_token(type)]

        check_engine(engine := settings.engine_name())
        routines = bind_callbacks(module, callbacks) if callbacks else {}
        lowered = lower(
            ImportedModule(module, callbacks=routines),
            target=target_for(engine, "linalg-ext"),
            xla_version=jaxlib_release(),
        )
        self._function = lowered.compile(engine, donate=True)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        if len(arrays) != (count := len(self.parameter_memories)):
            raise ExecutionError(f"{self.name} takes {count} arguments, but got {len(arrays)}")
        results = list(self._function(*[arrays[i] for i in self._array_inputs]))
        for position in self._token_results:
            results.insert(position, _TOKEN)
        return results


def compile_program(
    text: str, arrays: Sequence[Array] = (), callbacks: Sequence[Callable[..., Any]] = ()
) -> Program:
    """Parses and compiles a module. `arrays` are the large constants that its text leaves out."""
    for name in settings.plugin_names():  # not at the start, when a plug-in could not yet use JAX
        load_plugin(name)
    module = parse_text(text, "<jax>")
    if arrays:
        restore_arrays(module, arrays, ())
    if folder := settings.save_folder():  # first, since a module that fails is the most wanted
        save(module, folder)
    counts = (module.attributes.get(f"mhlo.num_{what}") for what in ("replicas", "partitions"))
    require_one_device(prod(count.value for count in counts if count is not None))
    return Program(module, callbacks)


def _attributes(entry: Func, key: str, types: Sequence[Type]) -> list[dict[str, Attribute]]:
    return [x.as_dict() for x in entry.attributes.get(key, ())] or [{} for _ in types]


def _memory_kind(attributes: dict[str, Attribute]) -> str:
    if (kind := str(attributes.get("mhlo.memory_kind", DEFAULT_MEMORY))) not in MEMORIES:
        raise Error(f"the hlo device has no memory '{kind}', only {', '.join(MEMORIES)}")
    return kind


def _array_type(type: Type) -> tuple[np.dtype[Any], Shape]:
    if isinstance(type, TensorType) and type.is_static:
        return dtype_of(type.element), type.shape
    if holds_token(type):
        return _TOKEN.dtype, _TOKEN.shape
    raise Error(f"a result on the hlo device is a token or an array of static shape, not {type}")
