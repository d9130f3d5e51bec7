"""Finds the modules of a text that has several. It reads just brackets and how lines begin."""

import mmap
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from conversion.syntax.cursor import STRING
from hlo_frontend.importers.forms import HEAD_BYTES, Form, form_of

Text = bytes | mmap.mmap
Span = tuple[int, int]

SEPARATOR = b"// -----"

_TEXT_FORMS = Form.MLIR_TEXT, Form.VHLO_TEXT, Form.HLO_TEXT
_SEPARATOR = re.compile(rb"// -----(?!-)")
_HLO_HEADER = re.compile(rb"^[ \t]*HloModule\s", re.MULTILINE)
_BRACE = re.compile(rb"%s|//[^\n]*+|[{}]" % STRING.encode())
_TOKEN = re.compile(
    rb'(?P<module>(?<![\w.@#!%%$])module(?![\w.$])|"builtin\.module")'
    rb"|(?P<definition>[#!][\w$.]++[ \t]*+=|\{-#)"
    rb'|(?P<op>^[ \t]*+(?:%%|func\b|\w++\.|"[\w.]++"(?<!\.module")\())'
    rb"|%s|//[^\n]*+|[\[\](){}]" % STRING.encode(),
    re.MULTILINE,
)


class Part(NamedTuple):
    """One module, with the aliases and resources that it may need."""

    spans: tuple[Span, ...]
    lines: tuple[int, ...]  # the number of lines before each span

    def text_in(self, whole: Text) -> bytes:
        """The part's text. Blank lines replace the rest of the file, to keep line numbers."""
        text = b""
        for (start, end), line in zip(self.spans, self.lines, strict=True):
            text += b"\n" * (line - text.count(b"\n")) + whole[start:end]
        return text

    def read_from(self, path: Path) -> bytes:
        with _mapped(path) as whole:
            return self.text_in(whole)


def parts_in_file(path: Path) -> list[Part]:
    """The modules in a file. An unreadable file has none, and its next reader reports it."""
    try:
        if not path.is_file():
            return []
        with _mapped(path) as whole:
            return parts_in(whole)
    except (OSError, ValueError):
        return []


def parts_in(whole: Text) -> list[Part]:
    form, found = form_of(whole[:HEAD_BYTES]), list[list[Span]]()
    if form not in _TEXT_FORMS:
        return [Part(((0, len(whole)),), (0,))]
    for section in _sections(whole):
        if form is Form.HLO_TEXT:
            starts = [header.start() for header in _HLO_HEADER.finditer(whole, *section)][1:]
            found += ([span] for span in pairwise([section[0], *starts, section[1]]))
        else:
            found += _modules(whole, section)
    lines, previous = {0: 0}, 0
    for start in sorted({start for spans in found for start, _ in spans} if found[1:] else ()):
        lines[start], previous = lines[previous] + whole[previous:start].count(b"\n"), start
    return [Part(tuple(spans), tuple(lines.get(x, 0) for x, _ in spans)) for spans in found]


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _sections(whole: Text) -> list[Span]:
    """Splits a text at each `// -----`.

    One within braces is just a comment, unless some part has left its braces open.
    """
    depth, cuts, outer_cuts = 0, [], []
    for match in _BRACE.finditer(whole) if whole.find(SEPARATOR) >= 0 else ():
        first = whole[match.start()]
        depth += (first == ord("{")) - (first == ord("}"))
        if _SEPARATOR.match(whole, match.start()):
            cuts.append(match.start())
            outer_cuts += [match.start()] if depth == 0 else []
    spans = list(pairwise([0, *(cuts if depth else outer_cuts), len(whole)]))
    is_blank = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|//[^\n]*+)*+").fullmatch
    return [span for span in spans if not is_blank(whole, *span)] or [(0, len(whole))]


def _modules(whole: Text, section: Span) -> Iterator[list[Span]]:
    """The spans of each module in a section.

    They include the aliases and resources next to the module, before the first module and after the
    last.
    """
    start, end = section
    has_two = whole.find(b"module", whole.find(b"module", start, end) + 1, end) >= 0
    modules = _only_modules(whole, section) if has_two else []
    if len(modules) == 1:  # MLIR's tools print several modules within one
        modules = _only_modules(whole, _body_of(whole, modules[0]))
    if len(modules) < 2:
        yield [section]
        return
    ends, starts = [start, *(x for _, x in modules)], [*(x for x, _ in modules), end]
    for i in range(len(modules)):
        has_resources = whole.find(b"{-#", ends[i + 1], starts[i + 1]) >= 0
        yield [
            *([(start, starts[0])] if i else []),
            (ends[i], starts[i + 1]),
            *([(ends[-1], end)] if i + 1 < len(modules) and not has_resources else []),
        ]


def _only_modules(whole: Text, span: Span) -> list[Span]:
    """The modules at the top of a text, if no other op is there."""
    modules: list[Span] = []
    depth, start = 0, None
    for match in _TOKEN.finditer(whole, *span):
        if depth == 0 and match.lastgroup:
            if match.lastgroup == "op":
                return []
            modules += [] if start is None else [(start, match.start())]
            start = match.start() if match.lastgroup == "module" else None
        first, last = whole[match.start()], whole[match.end() - 1]
        depth += (first in b"[({" or (match.lastgroup == "op" and last == ord("("))) - (
            first in b"])}"
        )
    return modules if start is None else [*modules, (start, span[1])]


def _body_of(whole: Text, module: Span) -> Span:
    """The span of a module's body: its largest outermost pair of braces.

    Any other pair holds attributes.
    """
    depth, start, pairs = 0, 0, [(0, 0)]
    for match in _BRACE.finditer(whole, *module):
        first = whole[match.start()]
        depth += (first == ord("{")) - (first == ord("}"))
        if first == ord("{") and depth == 1:
            start = match.end()
        elif first == ord("}") and depth == 0:
            pairs.append((start, match.start()))
    return max(pairs, key=lambda pair: pair[1] - pair[0])
