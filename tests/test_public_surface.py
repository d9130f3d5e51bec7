"""What a release made public stays so. Run this file to record what the manual has gained."""

import argparse
import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

from conversion.opt import describe_passes
from hlo_frontend.cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
RECORD = Path(__file__).with_name("public_surface.txt")
MADE_BY_USERS = (
    "Conversion", "OpaqueType", "Program", "RuleSet", "Script", "Target", "TensorType",
    "TypeConverter",
)  # fmt: skip


def listed_names():
    table = (ROOT / "docs" / "compatibility.md").read_text().split("<!--")[1]
    rows = (re.findall(r"`(.+?)`", row) for row in table.splitlines())
    return [f"{row[0]}.{name}" for row in rows for name in row[1:]]


def facts_about(name):
    """That it exists, and each way to pass an argument. `!` marks one that must be given."""
    home, _, member = name.rpartition(".")
    owner = resolve_name(home)
    if not hasattr(owner, member):
        declared = map(inspect.getsource, owner.__mro__[:-1])
        assert any(re.search(rf"(self\.|^    ){member}\b[,:= ]", x, re.M) for x in declared), name
    yield name
    value = getattr(owner, member, None)
    is_made_by_users = inspect.isclass(value) and member in MADE_BY_USERS
    if inspect.isroutine(value) or is_made_by_users:
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            is_positional = parameter.kind < parameter.KEYWORD_ONLY
            is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            is_required = parameter.default is parameter.empty and not is_variadic
            spelled = "*" * is_variadic + parameter.name + "!" * is_required
            yield f"{name} {spelled}" + f" {place}" * is_positional


def current_facts():
    facts = {fact for name in listed_names() for fact in facts_about(name)}
    for command in COMMANDS:
        parser = argparse.ArgumentParser()
        resolve_name(f"hlo_frontend.cli.{command}").configure(parser)
        flags = (flag for action in parser._actions for flag in action.option_strings)
        facts |= {f"hlo-frontend {command} {flag}" for flag in flags}
    for name, _, options in describe_passes():
        if not name.startswith("codegen-"):
            facts |= {f"pass {name}", *(f"pass {name} {option}" for option in options)}
    return facts


@pytest.fixture(scope="module")
def facts():
    return current_facts()


def test_all_that_was_public_still_works(facts):
    recorded = RECORD.read_text().splitlines()
    assert [x for x in recorded if x not in facts and x.replace("!", "") not in facts] == []


def test_no_function_has_gained_an_argument_that_must_be_given(facts):
    recorded = set(RECORD.read_text().splitlines())
    assert [x for x in facts - recorded if "!" in x and x.split()[0] in recorded] == []


def test_each_listed_name_is_recorded():
    assert set(listed_names()) <= set(RECORD.read_text().splitlines()), f"run: python {__file__}"


def test_the_manual_and_the_examples_import_only_listed_names():
    paths = ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")
    text = "\n".join(path.read_text() for path in paths)
    imports = re.findall(r"from ((?:conversion|typeconv|hlo_frontend)[\w.]*) import (.+)", text)
    used = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    used |= {f"hlo_frontend.{name}" for name in re.findall(r"\bhf\.(\w+(?:\.[a-z]\w*)?)", text)}
    names = listed_names()
    assert used - {*names, *(name.rpartition(".")[0] for name in names)} == set()


if __name__ == "__main__":
    known = RECORD.read_text().splitlines()
    RECORD.write_text("".join(f"{fact}\n" for fact in sorted({*known, *current_facts()})))
