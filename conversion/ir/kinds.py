"""An import path that a release made public. The kinds are in `attribute_kinds`."""

from conversion.ir.attribute_kinds import INT

__all__ = ["INT"]
