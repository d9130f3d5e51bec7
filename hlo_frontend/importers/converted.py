"""The forms that jaxlib turns into text for us, in a child process."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from conversion.child import Child, ChildFailure
from conversion.diagnostics.posix import require_posix
from conversion.dialects.builtin import Module
from conversion.ir import Error
from hlo_frontend.importers.conventions import restore_arguments, specialize_platform
from hlo_frontend.importers.forms import ExportInfo, Form
from hlo_frontend.importers.text import read_text

_reader = Child()


def read_converted(
    form: Form, head: bytes, rest: BinaryIO, name: str, platform: str | None
) -> Module:
    require_posix(f"reading {form.value}")
    with TemporaryDirectory(prefix="hlo-frontend-") as folder:
        saved, text = Path(folder, "saved"), Path(folder, "text")
        with saved.open("wb") as copy:
            copy.write(head)
            shutil.copyfileobj(rest, copy)
        try:
            info = _reader.call(_write_as_text, form, saved, text)
        except Error as error:
            message, _, notes = error.diagnostics[0]
            if isinstance(error, ChildFailure):
                message = f"cannot be read: jaxlib {message}"
                if "crashed" in message and form not in (Form.HLO_TEXT, Form.VHLO_TEXT):
                    notes = (*notes, "a changed byte can cause that, and so can a fault of jaxlib")
            raise Error(f"the file, {form.value}, {message}", notes=notes).about(name) from None
        with text.open("rb") as file:
            module = read_text(b"", file, f"{name} (as text)")
    specialize_platform(module, info.platforms, platform)
    restore_arguments(module, info.dropped)
    return module


def _write_as_text(form: Form, source: Path, destination: Path) -> ExportInfo:
    try:
        from hlo_frontend.importers.jaxlib_bridge import write_as_text

        return write_as_text(form, source, destination)
    except (ImportError, AttributeError, TypeError) as error:
        raise Error(
            "cannot be read: jaxlib is missing, or has moved a private name that we use",
            notes=[
                str(error)[:300],
                "install another version of jaxlib, or save the module as MLIR text",
            ],
        ) from None
