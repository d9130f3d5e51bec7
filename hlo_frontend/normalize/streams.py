"""Gives each `stablehlo.rng` its own stream of numbers."""

from zlib import crc32

from conversion.dialects.builtin import Module
from conversion.transforms.inline import defined_functions
from hlo_frontend.dialect.random import Rng


def number_streams(module: Module) -> None:
    """Numbers each stream by its function and the op's position there.

    An offset in the text would change with any comment.
    """
    for name, function in defined_functions(module).items():
        for turn, op in enumerate(op for op in function.body.skim() if isinstance(op, Rng)):
            op.set_attribute("stream", crc32(f"{turn} {name!a}".encode()))
