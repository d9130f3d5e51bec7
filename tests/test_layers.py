"""Imports run one way: down the list of layers, and with no circle among files."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import CycleError, TopologicalSorter

import pytest
from commands import ROOT

LAYERS = {
    "hlo_frontend": """
        __main__ __init__ cli batch conformance device testing extend api coverage checking
        explaining pipeline weights lowered compiled staging arguments source importers normalize
        simplify sharded lowering dialect plugins pages output jaxlib_release version
    """,
    "conversion": """
        __init__ execute catalogue engines child weights codegen evaluator targets schedule opt
        algorithms transforms rewrite emit dialects interfaces syntax ir runtime
        diagnostics registries on_demand
    """,
}
"""The folders and top-level modules of each package. Each imports only those after it."""

ORDER = [f"{package}.{name}" for package, names in LAYERS.items() for name in names.split()]
ORDER.append("typeconv")

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in (*LAYERS, "typeconv")
    for path in (ROOT / package).rglob("*.py")
}


def within(module, *packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def layer_of(module):
    package, name, *_ = *module.split("."), "__init__"
    return package if package == "typeconv" else f"{package}.{name}"


def imports_in(source):
    """Every module that a text names for import, wherever in it and however late."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                assert level == 0, "a relative import would escape these tests"
                members = (f"{module}.{alias.name}" for alias in names)
                yield from (member if member in FILES else module for member in members)
            case ast.Constant(value=str(name)) if "." in name and name in FILES:
                yield name  # it may reach `import_module` through a variable
            case ast.Call(func=ast.Name("import_module") | ast.Attribute(attr="import_module")):
                match node.args[0]:
                    case ast.Constant(value=name):
                        yield name
                    case ast.JoinedStr(values=[ast.Constant(value=start), *_]):
                        ours = [name for name in FILES if name.startswith(start)]
                        yield from ours or [start.rstrip(".")]


@cache
def imports_of(module):
    return set(imports_in(FILES[module].read_text())) - {module}


def imports_between(package, *imported):
    modules = [module for module in FILES if within(module, package)]
    assert modules
    return {(a, b) for a in modules for b in imports_of(a) if within(b, *imported)}


@pytest.mark.parametrize(
    "source",
    [
        "import conversion.syntax.printer",
        "from conversion.syntax import printer",
        "def f():\n    from conversion.syntax.printer import print_op",
        "if TYPE_CHECKING:\n    from conversion.syntax.printer import Printer",
        "import_module('conversion.syntax.printer')",
        "importlib.import_module(f'conversion.syntax.{name}')",
        "for name in ['conversion.syntax.printer']:\n    import_module(name)",
    ],
)
def test_each_way_to_import_is_seen(source):
    assert "conversion.syntax.printer" in imports_in(source)


def test_each_folder_and_top_level_module_has_its_place():
    assert sorted(set(map(layer_of, FILES))) == sorted(ORDER)


@pytest.mark.parametrize("layer", ORDER)
def test_a_layer_imports_none_above_it(layer):
    above = ORDER[: ORDER.index(layer)]
    imports = ((a, b) for a in FILES if layer_of(a) == layer for b in imports_of(a) & FILES.keys())
    assert sorted((a, b) for a, b in imports if layer_of(b) in above) == []


def test_no_files_import_each_other_in_a_circle():
    graph = {module: imports_of(module) & FILES.keys() for module in FILES}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("typeconv", ["jax", "jaxlib", "numpy"]),
        ("conversion", ["jax", "jaxlib"]),
        ("conversion.runtime", ["conversion.ir"]),
        ("conversion.engines", ["conversion.targets.iree"]),
        ("hlo_frontend.lowering", ["jax", "jaxlib"]),
        ("hlo_frontend.normalize", ["jax", "jaxlib"]),
    ],
)
def test_a_package_does_without(package, forbidden):
    assert imports_between(package, *forbidden) == set()


def test_one_file_touches_jaxlib():
    importers = {module for module, _ in imports_between("hlo_frontend", "jaxlib")}
    assert importers == {"hlo_frontend.importers.jaxlib_bridge"}


@pytest.mark.parametrize(
    "script",
    [
        "from conversion.ir.unregistered import unregistered\n"
        "assert 'my.op' in str(unregistered('my.op')())",
        "from conversion.syntax.parser import find_op_class\n"
        "assert find_op_class('math.isnan').syntax",
        "from conversion.rewrite.passes import find_pass\nfind_pass('legalize-to-iree')",
    ],
    ids=["printer", "dialects", "passes"],
)
def test_a_low_layer_that_is_imported_alone_loads_what_it_needs(script):
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_lowering_plain_text_does_not_load_the_grammars():
    script = """import sys, hlo_frontend as hf
str(hf.lower(hf.parse("func.func @main(%x: tensor<2xf32>) { return }")))
assert "lark" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
