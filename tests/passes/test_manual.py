"""The table of passes in the manual is generated. Run this file to write it again."""

import re
from pathlib import Path

import hlo_frontend  # noqa: F401 (it registers the passes on HLO)
from conversion.opt import describe_passes

PAGE = Path(__file__).parents[2] / "docs" / "passes.md"


def with_current_table(page):
    rows = ["| Pass | What it does | Options |", "| --- | --- | --- |"]
    for name, summary, defaults in describe_passes():
        options = (
            f"`{key}`" if not value else f"`{key}={value}`" for key, value in defaults.items()
        )
        rows.append(f"| `{name}` | {summary} | {', '.join(options)} |")
    table = "\n".join(["<!-- passes -->", *rows, "<!-- end -->"])
    return re.sub(r"(?s)<!-- passes -->.*<!-- end -->", lambda _: table, page)


def test_the_table_of_passes_is_current():
    page = PAGE.read_text()
    assert "| `cse` |" in page
    assert page == with_current_table(page), f"run: python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(with_current_table(PAGE.read_text()))
