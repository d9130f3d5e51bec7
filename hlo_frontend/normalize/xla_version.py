"""The values that no specification gives, and that XLA has changed from release to release."""

import re

from conversion.dialects.builtin import Module
from conversion.ir import Error
from hlo_frontend.dialect import chlo

DEFAULT_XLA_VERSION = "0.12.1"
"""XLA has no release numbers of its own, so it goes by those of jaxlib."""

_CHANGES = (  # the release that changed a value, the mark of the older one, and the ops it concerns
    ((0, 11, 2), "nan_at_zero", (chlo.Digamma, chlo.Polygamma)),
    ((0, 12, 1), "nan_at_infinity", (chlo.Zeta, chlo.Polygamma)),
)


def parse_xla_version(text: str) -> tuple[int, ...]:
    """The three numbers of a release. A suffix, as in `0.11.2.dev20260801`, is ignored."""
    numbers = re.fullmatch(r"(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9})(?:[.+a-z][\w.+]*)?)?", str(text))
    if numbers is None or not isinstance(text, str):
        raise Error(f"the XLA version must be a release of jaxlib, such as '0.10.2', not {text!r}")
    return tuple(map(int, numbers.groups("0")))


def mark_older_values(module: Module, xla_version: str) -> None:
    """Marks the ops that must give an older XLA's values, so no lowering needs the version."""
    version = parse_xla_version(xla_version)
    for release, mark, kinds in _CHANGES:
        for op in module.skim() if version < release else ():
            if issubclass(op.plain if isinstance(op, chlo.Broadcasting) else type(op), kinds):
                op.set_attribute(mark, True)
