"""Pipelines as text: `builtin.module(func.func(cse), lower-quant-ops{saturate=true})`."""

import inspect
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Tree, UnexpectedInput

from conversion.ir import Error
from conversion.on_demand import ALL_PASSES
from conversion.rewrite.passes import PASSES, Step, find_pass

_ANCHORS = "builtin.module", "func.func", "any"
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class PassDescription(NamedTuple):
    name: str
    summary: str
    options: Mapping[str, Any]  # with their defaults


def describe_passes() -> list[PassDescription]:
    ALL_PASSES.load()
    return [
        PassDescription(name, (inspect.getdoc(function) or "").partition("\n")[0], _defaults(name))
        for name, function in sorted(PASSES.items())
    ]


def parse_pipeline(text: str) -> list[Step]:
    """Parses a pipeline. Every pass runs on the whole module, so nesting changes nothing."""
    return list(_steps(_parse(text, "pipeline")))


def parse_step(name: str, options: str) -> Step:
    """Parses the name and the options of `--name='key=value flag'`."""
    return _step(name, _parse(options, "options"))


@cache
def _parser() -> Lark:
    return Lark.open(
        "pipelines.lark", rel_to=__file__, parser="lalr", start=["pipeline", "options"]
    )


def _parse(text: str, start: str) -> Tree[Any]:
    try:
        return _parser().parse(text, start)
    except UnexpectedInput as error:
        raise Error(f"cannot read the {start} '{text}' at column {error.column}") from None


def _steps(pipeline: Tree[Any]) -> Iterator[Step]:
    for entry in filter(None, pipeline.children):
        name, inner = entry.children
        if entry.data == "step":
            yield _step(str(name), inner)
        elif name in _ANCHORS:
            yield from _steps(inner)
        else:
            raise Error(f"cannot nest passes under '{name}'; use one of {', '.join(_ANCHORS)}")


def _defaults(name: str) -> dict[str, Any]:
    parameters = inspect.signature(find_pass(name)).parameters.values()
    return {p.name.replace("_", "-"): p.default for p in parameters if p.kind is p.KEYWORD_ONLY}


def _step(name: str, options: Tree[Any] | None) -> Step:
    defaults, values = _defaults(name), {}
    for option in options.children if options else ():
        key, text = (str(child or "") for child in option.children)
        if key not in defaults:
            note = f"its options are: {', '.join(defaults) or 'none'}"
            raise Error(f"the pass '{name}' has no option '{key}'", notes=[note])
        try:
            values[key.replace("-", "_")] = _value(
                text.strip("'\"") if text else None, defaults[key]
            )
        except (KeyError, TypeError, ValueError):
            raise Error(f"'{text}' is not a valid value for the option '{key}'") from None
    return Step(name, values)


def _value(text: str | None, default: Any) -> Any:
    """Parses an option's value, as the type of its default."""
    if isinstance(default, bool):
        return text is None or _BOOLEANS[text.lower()]
    if text is None:
        raise ValueError("only a flag needs no value")
    return type(default)(text) if isinstance(default, int | float) else text
