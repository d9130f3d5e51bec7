"""The known failures of an earlier run, which do not make a later run fail."""

import json
from collections import Counter
from pathlib import Path

from conversion.ir import Error
from hlo_frontend.conformance.results import Case, Result


class Baseline:
    def __init__(self, path: Path | None) -> None:
        """`path` is what `--json` wrote."""
        self._failures: dict[str, Counter[tuple[str, ...]]] = {}
        try:
            for result in json.loads(path.read_bytes())["results"] if path else ():
                cases = (Case(**case) for case in result["cases"] if case["status"] != "pass")
                self._failures[result["name"]] = Counter(map(_key, cases))
        except (KeyError, TypeError, ValueError):
            raise Error("the baseline is not what `conformance --json` writes").about(
                str(path)
            ) from None

    def new_failures(self, result: Result) -> list[Case]:
        """The failures that the baseline lacks.

        A case that fails in another way, such as a refusal that is now a mismatch, is new.
        """
        known, new = self._failures.get(result.name, Counter()).copy(), []
        for case in result.failures:
            known[_key(case)] -= 1
            if known[_key(case)] < 0:
                new.append(case)
        return new

    def mended_count(self, result: Result) -> int:
        """How many cases failed in the baseline and pass now."""
        known = self._failures.get(result.name, Counter())
        failed = Counter(key[:-1] for key in known.elements())
        failed.subtract(_key(case)[:-1] for case in result.failures)
        passing = Counter(_key(case)[:-1] for case in result.cases if case.status == "pass")
        return (failed & passing).total()


def _key(case: Case) -> tuple[str, ...]:
    return case.dtype, case.variant, case.engine, case.status
