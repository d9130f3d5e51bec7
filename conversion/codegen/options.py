"""The options of code generation, other than the machine."""

from typing import NamedTuple


class Options(NamedTuple):
    entry: str = "main"
    donate: bool = False  # the program may overwrite the arguments that are marked as donated
    profile: bool = False
    library: str | None = None  # the prefix of its C functions, if it is to run without Python
