"""Colours for MLIR and Python text, on the page and in a notebook."""

import re
from collections import Counter

from conversion.dialects.builtin import Module
from hlo_frontend.pages import render
from hlo_frontend.pages.snapshots import take_snapshot

TOKENS = {
    "mlir": [
        ("op", r'"[a-z_]+\.[\w.]+"(?=\()|(?<![\w#!.@%])[a-z_]+\.[\w.]+|\b(?:module|return)\b'),
        ("string", r'"(?:[^"\\]|\\.)*"'),
        ("value", r"[%^][\w#]+"),
        ("symbol", r"[@#][\w.$]+"),
        ("type", r"\b(?:tensor|memref|complex)<[^ ]*>|\b(?:[su]?i\d+|b?f\d+\w*|index)\b"),
        ("number", r"-?\b(?:0x[0-9A-F]+|\d+(?:\.\d+)?(?:e[-+]\d+)?|true|false)\b"),
    ],
    "python": [
        ("comment", r"#.*"),
        ("string", r'"(?:[^"\\]|\\.)*"|' + r"'(?:[^'\\]|\\.)*'"),
        ("op", r"\b(?:def|class|return|lambda|for|in|if|else|while|with|as|import|from)\b"),
        ("symbol", r"\b[A-Za-z_]\w*(?=\()"),
        ("number", r"\b\d+(?:\.\d*)?(?:e-?\d+)?"),
    ],
}
"""Kinds of token, with patterns that mean the same in Python and in JavaScript."""

_MOST_LINES = 500


def notebook_html(module: Module) -> str:
    """The module as highlighted HTML. It has no script, so an untrusted notebook shows it too."""
    snapshot = take_snapshot(module)
    pattern = re.compile("|".join(f"({pattern})" for _, pattern in TOKENS["mlir"]))
    kinds = ["", *(kind for kind, _ in TOKENS["mlir"])]
    pieces = pattern.split("\n".join(snapshot.lines[:_MOST_LINES]))
    return render(
        "notebook.html",
        tokens=[(kinds[i % len(kinds)], piece) for i, piece in enumerate(pieces) if piece],
        counts=Counter(op.name for op in snapshot.ops[1:]),
        unshown=len(snapshot.lines[_MOST_LINES:]),
    )
