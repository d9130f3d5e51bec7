"""What became of each file of a batch: as a summary, as JSON, as JUnit XML and as a page."""

import json
from collections import Counter, defaultdict
from xml.etree import ElementTree

from attrs import frozen

from hlo_frontend.batch.causes import ADVICE
from hlo_frontend.pages import printable, render

VERSION = 1
STATUSES = "converted", "skipped", "failed", "mismatch"


@frozen
class FileReport:
    input: str
    output: str | None
    status: str
    error: str | None = None
    causes: tuple[str, ...] = ()
    cause_errors: tuple[str, ...] = ()

    def error_of(self, cause: str) -> str | None:
        """The text of this file's errors that have this cause."""
        return dict(zip(self.causes, self.cause_errors, strict=False)).get(cause, self.error)


@frozen
class Report:
    files: tuple[FileReport, ...]

    @property
    def ok(self) -> bool:
        return all(file.error is None for file in self.files)

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(file.status for file in self.files)
        return {status: found[status] for status in STATUSES}

    @property
    def by_cause(self) -> dict[str, list[FileReport]]:
        """The files that each cause blocks, the most frequent cause first."""
        groups = defaultdict(list)
        for file in self.files:
            for cause in file.causes:
                groups[cause].append(file)
        return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items() if count)
        causes = (
            f"  {cause} blocks {_files(len(files))}: {files[0].input}{', ...' * (len(files) > 1)}"
            for cause, files in self.by_cause.items()
        )
        return printable("\n".join([f"{_files(len(self.files))}: {counts}", *causes]))

    def as_json(self) -> str:
        keys = "input", "output", "status", "error"
        files = [{key: getattr(file, key) for key in keys} for file in self.files]
        return json.dumps({"version": VERSION, "files": files}, indent=1) + "\n"

    def as_junit(self) -> str:
        """The report as JUnit XML. A skipped file has passed before, so it counts as passing."""
        failures = sum(file.error is not None for file in self.files)
        totals = {"tests": str(len(self.files)), "failures": str(failures), "errors": "0"}
        root = ElementTree.Element("testsuites", totals)
        suite = ElementTree.SubElement(root, "testsuite", totals, name="hlo-frontend batch")
        for file in self.files:
            name = printable(file.input)
            case = ElementTree.SubElement(suite, "testcase", classname="batch", name=name)
            if file.error is not None:
                message = printable("; ".join(file.causes))
                failure = ElementTree.SubElement(case, "failure", type=file.status, message=message)
                failure.text = printable(file.error)
        ElementTree.indent(root)
        return ElementTree.tostring(root, "unicode") + "\n"

    def as_html(self) -> str:
        pairs = ((file, cause) for file in self.files for cause in file.causes)
        anchors = {pair: f"error-{number}" for number, pair in enumerate(pairs)}
        return render("batch.html", report=self, anchors=anchors, advice=ADVICE)


def _files(count: int) -> str:
    return f"{count} file{'s' * (count != 1)}"
