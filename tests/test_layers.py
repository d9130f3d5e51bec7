"""Each package imports only those below it."""

import ast

import pytest
from commands import ROOT


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def importers(package, modules):
    paths = list((ROOT / package).rglob("*.py"))
    assert paths
    return {str(path.relative_to(ROOT)) for path in paths if modules & set(imports_of(path))}


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("typeconv", {"conversion", "hlo_frontend", "jax", "jaxlib", "numpy"}),
        ("conversion", {"hlo_frontend", "jax", "jaxlib"}),
        ("hlo_frontend/lowering", {"jax", "jaxlib"}),
        ("hlo_frontend/normalize", {"jax", "jaxlib"}),
    ],
)
def test_a_layer_does_not_import_those_above_it(package, forbidden):
    assert importers(package, forbidden) == set()


def test_one_file_touches_jaxlib():
    assert importers("hlo_frontend", {"jaxlib"}) == {"hlo_frontend/importers/jaxlib_bridge.py"}
