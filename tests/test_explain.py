import json
import re

import jax
import jax.numpy as jnp
import pytest
from commands import ADD, FORMS, in_process
from support import sample
from workloads import WORKLOADS, deep_transformer

import hlo_frontend as hf
from hlo_frontend.pages.snapshots import take_snapshot

HOSTILE = "</script><img src=x onerror=window.broken=1><!--"


def ranked(x, keys):
    ordered = jnp.sort(keys)
    grown = jnp.exp(x) + 1
    chosen = jnp.where(x > 0, grown, x)
    return jnp.tanh(chosen.reshape(2, 4)), ordered


@pytest.fixture(scope="module")
def explanation():
    return hf.explain(ranked, sample("f4", 8), sample("u4", 8))


def data_of(html):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])


def test_the_page_has_every_pass_and_needs_no_other_file(explanation):
    source, module, *passes = data_of(explanation.html)["columns"]
    assert (source["name"], module["name"], passes[0]["name"]) == (
        "JAX source",
        "HLO",
        "hlo-normalize",
    )
    assert all(column["seconds"] > 0 and column["counts"] for column in passes)
    born, cancelled = (
        sum(len(column.get(key, ())) for column in passes)
        for key in ("new_casts", "cancelled_casts")
    )
    assert born == cancelled > 0
    assert not re.search(r"\b(src|href)=|url\(|@import", explanation.html)


def test_a_failing_pass_still_gives_a_page(tmp_path, capsys):
    (tmp_path / "m.mlir").write_text(ADD.replace("stablehlo.add", "acme.add"))
    done = in_process(capsys, "explain", tmp_path / "m.mlir", "-o", tmp_path / "page.html")
    assert (done.status, "'acme.add' is not a known op" in done.err) == (1, True)
    assert "acme.add&#39; is not a known op" in (tmp_path / "page.html").read_text()


def test_a_module_cannot_have_any_file_copied_into_the_page(tmp_path):
    (tmp_path / "secret.txt").write_text("the password")
    text = ADD.replace(">\n  return", f'> loc("{tmp_path}/secret.txt":1:1)\n  return')
    html = hf.explain(hf.parse(text)).html
    assert "secret.txt" in html and "the password" not in html


def test_a_notebook_shows_highlighted_text():
    html = hf.lower(hf.parse(ADD.replace("@main", f'@"{HOSTILE}"')))._repr_html_()
    assert '<span class="t-op">linalg.generic</span>' in html
    assert "<img" not in html and "&lt;img" in html


def pane(page, position):
    return page.locator(".pane:visible").nth(position)


def lit(page, position):
    return "\n".join(pane(page, position).locator(".related").all_inner_texts())


@pytest.mark.oracle
def test_a_line_lights_up_what_it_became_and_what_it_came_from(explanation, show):
    page = show(explanation.html)
    pane(page, 0).get_by_text("grown = ").click()
    assert "stablehlo.exponential" in lit(page, 1) and "stablehlo.sort" not in lit(page, 1)
    assert re.search(r"(?s)\d+ fused.*math.exp.*math.tanh", lit(page, 2))
    assert "linalg_ext.sort" not in lit(page, 2)

    pane(page, 2).get_by_text("math.tanh").click()
    assert re.search(r"(?s)grown = .*chosen = .*jnp.tanh", lit(page, 0))
    assert "ordered = " not in lit(page, 0)
    assert "stablehlo.select" in lit(page, 1)
    assert "fused from" in page.locator("#story").inner_text()

    page.keyboard.press("Escape")
    assert page.locator(".related, .chosen").count() == 0


@pytest.mark.oracle
def test_a_cast_is_followed_until_it_cancels(explanation, show):
    page = show(explanation.html)
    page.get_by_role("button", name="hlo-to-linalg-ext").click()
    pane(page, 2).get_by_text("new cast").first.click()
    assert re.search(r"new cast.*cast cancelled", page.locator("#story").inner_text())
    pane(page, 2).locator("summary").click()
    assert re.search(r"\+1\s+linalg_ext.sort", pane(page, 2).locator("table").inner_text())


@pytest.mark.oracle
def test_a_users_text_stays_text(show):
    located = ADD.replace(">\n  return", f'> loc("{HOSTILE}":1:1)\n  return')
    explanation = hf.explain(hf.parse(located.replace("@main", f'@"{HOSTILE}"'), name=HOSTILE))
    page = show(explanation.html)
    assert page.locator("h1").inner_text() == HOSTILE
    assert HOSTILE in pane(page, 1).inner_text()
    assert page.locator("img").count() == 0 and page.evaluate("window.broken") is None
    framed = show(explanation._repr_html_()).frame_locator("iframe")
    assert framed.locator("h1").inner_text() == HOSTILE


@pytest.mark.oracle
def test_a_large_program_keeps_few_rows_in_the_page(show):
    function, arguments = deep_transformer(4)
    page = show(hf.explain(function, *arguments).html)
    assert int(re.search(r"([\d,]+) ops", pane(page, 1).inner_text())[1].replace(",", "")) > 2000
    page.get_by_label("Find").fill("stablehlo.sqrt")
    page.get_by_label("Find").press("Enter")
    assert "stablehlo.sqrt" in page.locator(".chosen").inner_text()
    assert "linalg.generic" in lit(page, 2)
    assert page.locator(".row").count() < 400


@pytest.mark.oracle
def test_a_module_without_locations_shows_the_other_stages(show):
    page = show(hf.explain(FORMS / "stablehlo.mlir").html)
    pane(page, 0).locator(".row", has_text="stablehlo.fft").click()
    assert "linalg_ext.fft" in lit(page, 1)


@jax.jit
def helper(x):
    return jnp.sin(x) * 2


def calling(t, u):
    order = jnp.argsort(t[0])
    first = helper(t)
    second = helper(u)
    return order, first, second


@pytest.mark.oracle
def test_the_ops_of_a_called_function_belong_to_each_call(show):
    page = show(hf.explain(calling, sample("f4", 2, 4), sample("f4", 2, 4)).html)
    pane(page, 0).get_by_text("order = ").click()
    assert re.search(r"(?s)stablehlo.iota.*stablehlo.sort.*stablehlo.compare", lit(page, 1))
    pane(page, 1).locator(".row", has_text="stablehlo.sort").click()
    assert re.fullmatch(r"\d+ +order = .*", lit(page, 0))

    pane(page, 0).get_by_text("second = ").click()
    assert re.findall(r"ins\((%arg\d)", lit(page, 2)) == ["%arg1"]
    pane(page, 2).locator(".related", has_text="math.sin").click()
    assert "second = " in lit(page, 0) and "first = " not in lit(page, 0)
    pane(page, 0).locator(".row", has_text="jnp.sin").click()
    assert lit(page, 2).count("math.sin") == 2


DISAGREEMENTS = """() => {
  const links = columns.map((column, at) => column.firstRows.map((_, node) => related(at, node)));
  const wrong = [];
  links.forEach((nodes, place) => nodes.forEach((found, node) => found.forEach((others, there) => {
    for (const other of there === place ? [] : others)
      if (!links[there][other][place].has(node)) wrong.push([place, node, there, other]);
  })));
  return wrong.slice(0, 5);
}"""

SOURCES_OF_THE_RESULT = """() => result.firstRows.map((row, node) => [
  textAt(result, row),
  [...related(columns.length - 1, node)[0]].map((line) => columns[0].numbers[line]),
])"""


@pytest.mark.oracle
@pytest.mark.parametrize("name", WORKLOADS)
def test_both_directions_agree_for_every_op(name, show):
    function, arguments = WORKLOADS[name]()
    lowered = hf.lower(function, *arguments)
    page = show(hf.explain(function, *arguments).html)
    assert page.evaluate(DISAGREEMENTS) == []

    # The page also has each line that an ordinary lowering records.
    shown = page.evaluate(SOURCES_OF_THE_RESULT)
    for op, (text, lines) in zip(take_snapshot(lowered.module).ops, shown, strict=True):
        recorded = op.location.lines if op.location and not op.isolated else []
        assert {x.line for x in recorded if x.file.endswith("workloads.py")} <= set(lines), text


@pytest.mark.oracle
def test_hits_and_lit_lines_can_be_stepped_through(explanation, show):
    page = show(explanation.html)
    page.get_by_label("Find").fill("iterator_types")
    page.get_by_label("Next hit").click()
    assert re.fullmatch(r"1 of \d+", page.inner_text("#hit-count"))
    hit, frame = page.locator(".current mark").bounding_box(), pane(page, 2).bounding_box()
    assert frame["x"] <= hit["x"] <= frame["x"] + frame["width"] - hit["width"]

    page.get_by_label("Find").press("Enter")
    current = page.locator(".chosen.current")
    row = int(current.get_attribute("data-row"))
    page.keyboard.press("ArrowDown")
    assert int(current.get_attribute("data-row")) == row + 1

    pane(page, 0).get_by_text("chosen = ").click()
    count = int(re.search(r"of (\d+) lit", pane(page, 1).inner_text())[1])
    visited = set()
    for _ in range(count):
        pane(page, 1).get_by_label("Next lit line").click()
        visited.add(pane(page, 1).locator(".related.current").get_attribute("data-row"))
    assert len(visited) == count > 1


@pytest.mark.oracle
def test_the_result_is_in_sight_and_a_line_without_ops_says_so(explanation, show):
    page = show(explanation.html)
    box = page.get_by_role("button", name="Result").bounding_box()
    assert box["x"] + box["width"] <= page.viewport_size["width"]
    pane(page, 0).locator(".row", has_text="def ranked").click()
    assert page.inner_text("#story").endswith("No op comes from this line.")
