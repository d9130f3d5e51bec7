"""Damaged texts for the parser and the passes. Run as a script, it fuzzes the parser with atheris:

python tests/fuzzing.py -max_total_time=600
"""

import re
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

if __name__ == "__main__":
    import atheris

with (
    atheris.instrument_imports(["conversion", "hlo_frontend", "typeconv"])
    if __name__ == "__main__"
    else nullcontext()
):
    import conversion.catalogue.dialects  # noqa: F401 (so that it is instrumented)
    import hlo_frontend as hf

SEEDS = [
    part
    for path in sorted(Path(__file__).parent.rglob("*.mlir"))
    for part in path.read_text().split("// -----\n")
]

_TOKEN = re.compile(r"//.*|\s+|x(?=[\d?]|[fi]\d|index)|[%@#!^]?[A-Za-z_][\w.]*|%\d+|\d+|.")
_ODD = [*"()[]{}<>,:=?x*-", "0", "1", "-1", "9" * 20, "0x", '"', "f32", "i1", "index", "[]", "()"]


def mutated(text, rng):
    """Cuts a text short, or changes a few of its tokens, mostly for others of their kind."""
    tokens = [token for token in _TOKEN.findall(text) if not token.startswith("//")]
    if not tokens or rng.random() < 0.1:
        return text[: rng.randrange(len(text) + 1)]
    places = [place for place, token in enumerate(tokens) if not token.isspace()]
    for place in rng.choices(places, k=rng.choice([1, 1, 1, 2, 3])):
        old = tokens[place]
        alike = [x for x in tokens if x[:1] == old[:1] or (x.isdigit() and old.isdigit())]
        alike += "01?" * len(alike) if old.isdigit() else ""
        new = rng.choice([rng.choice(alike)] * 4 + ["", old * 2, rng.choice(_ODD)])
        tokens[place] = new
        if rng.random() < 0.3:  # a size or a type that changes everywhere still fits
            tokens = [new if x == old else x for x in tokens]
    return "".join(tokens)


def try_text(text):
    """The module, which must print and parse again, or None if the text is refused."""
    try:
        module = hf.parse(text)
    except hf.Error as error:
        assert str(error)
        return None
    hf.parse(str(module))
    return module


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_text(re.sub(r"//.*\n", "", seed))
        atheris.Setup([*sys.argv, corpus], lambda data: try_text(data.decode(errors="replace")))
        atheris.Fuzz()
