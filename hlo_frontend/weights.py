"""What `lower` does about weights, before and after its passes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conversion.dialects.builtin import Module
from conversion.ir import Error, verify
from conversion.weights.binding import bind_weights
from conversion.weights.extraction import extract_weights, origins_in, write_weights
from conversion.weights.iree import arguments_to_parameters, parameters_to_arguments
from conversion.weights.record import weights_file
from conversion.weights.references import protect_weights
from hlo_frontend.output import atomic_path


@contextmanager
def placing_weights(module: Module, path: Path | None, target: str) -> Iterator[None]:
    """Wraps the passes, and afterwards moves large constants to the weights file `path`.

    Without a `path`, the module keeps the file that it has, which is then not even opened.
    """
    if path is None:
        parameters_to_arguments(module)
        yield
        _refer_as(module, target)
        return
    _check_place(path)
    bound = bind_weights(module) if weights_file(module) else {}
    origins = {**origins_in(module), **bound}
    yield
    tensors = extract_weights(module, path, origins)
    _refer_as(module, target)
    with atomic_path(path) as partial:
        write_weights(tensors, partial)


def _check_place(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise Error(f"cannot write {path}: weights need a regular file, which can be mapped")
    if not path.parent.is_dir():
        raise Error(f"cannot write {path}: there is no folder {path.parent}")


def _refer_as(module: Module, target: str) -> None:
    if target == "iree":
        arguments_to_parameters(module)
    elif target == "upstream":
        protect_weights(module)
    verify(module)
