"""Pytree paths as the keys of a file: `params['h'][0]`, `params.h.0` or `params/h/0`."""

import re
from collections.abc import Mapping
from typing import Any

from conversion.ir import Error

KeyPath = tuple[str | int, ...]

_STEP = re.compile(r"""\['(.*?)'\]|\["(.*?)"\]|([^][./]+)""")


def path_of(key: str) -> KeyPath:
    """Splits a key into its steps. A number that is not in quotes is a position."""
    steps = _STEP.findall(key)
    return tuple(int(bare) if bare.isdecimal() else a or b or bare for a, b, bare in steps)


def words_of(key: str) -> tuple[str, ...]:
    """The words of a key, which are the same however its path is spelled.

    Dots within a dictionary's keys separate words too.
    """
    return tuple(word for step in path_of(key) for word in re.split(r"[./]", str(step)))


def tree_of(leaves: Mapping[KeyPath, Any], name: str) -> Any:
    """Builds a pytree from its leaves' paths.

    Steps that count from 0 make a list, and others a dictionary. Errors call the tree `name`.
    """
    if () in leaves:
        if len(leaves) > 1:
            raise Error(f"the inputs have both an array '{name}' and arrays inside it")
        return leaves[()]
    groups: dict[str | int, dict[KeyPath, Any]] = {}
    for path, leaf in leaves.items():
        groups.setdefault(path[0], {})[path[1:]] = leaf
    members = {step: tree_of(group, f"{name}.{step}") for step, group in groups.items()}
    if members.keys() == set(range(len(members))):
        return [members[position] for position in range(len(members))]
    return {str(step): member for step, member in members.items()}
