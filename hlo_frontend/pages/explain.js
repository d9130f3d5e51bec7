"use strict";
// A column is a stage's lines; each line belongs to a node, and each node has parents in the
// column before. Only the rows in view exist, so a page of any size stays quick.

const { columns: stages, texts, tokens } = JSON.parse(document.getElementById("data").textContent);
const ROW = 18;
const SPARE_ROWS = 20;
const columns = stages.filter((stage) => stage.lines);
const story = document.getElementById("story");
let chosen = null; // { column, row }

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children); // strings stay text
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const total = (stage) => stage.counts.reduce((sum, [, count]) => sum + count, 0);
const textAt = (column, row) => texts[column.lines[row]];

// Rows

function highlighted(text, language) {
  const kinds = tokens[language];
  kinds.pattern ??= new RegExp(kinds.map(([, pattern]) => `(${pattern})`).join("|"));
  return text.split(kinds.pattern).flatMap((piece, position) => {
    const kind = kinds[(position % (kinds.length + 1)) - 1];
    return !piece ? [] : kind ? element("span", `t-${kind[0]}`, piece) : piece;
  });
}

function tagsOf(column, node) {
  const tags = [];
  if (column.members[node] > 1) tags.push(element("span", "tag fused", `${column.members[node]} fused`));
  if (column.casts.has(node)) tags.push(element("span", "tag cast", "new cast"));
  if (column.doomed.has(node)) tags.push(element("span", "tag cast", "cancels next"));
  return tags;
}

function makeRow(column, row) {
  const [text, node] = [textAt(column, row), column.owners[row]];
  const number = column.numbers ? column.numbers[row] : row + 1;
  const made = element("div", "row", element("span", "number", number > 0 ? number : number ? "⋮" : ""));
  if (number === 0) {
    made.classList.add("heading");
    made.append(text.split("/").slice(-2).join("/"));
    made.title = text;
  } else {
    const code = text.trimStart();
    const tags = column.firstRows[node] === row ? tagsOf(column, node) : [];
    made.append(text.slice(0, text.length - code.length), ...tags, ...highlighted(code, column.language));
  }
  if (column.lit.has(node)) made.classList.add(chosen.column === column ? "chosen" : "related");
  made.style.top = `${row * ROW}px`;
  made.dataset.row = row;
  return made;
}

function draw(column) {
  const { scroller, sheet, lines, pane } = column;
  if (pane.hidden) return;
  const first = Math.max(0, Math.floor(scroller.scrollTop / ROW) - SPARE_ROWS);
  const end = Math.min(lines.length, first + Math.ceil(scroller.clientHeight / ROW) + 2 * SPARE_ROWS);
  sheet.replaceChildren(...Array.from({ length: end - first }, (_, i) => makeRow(column, first + i)));
}

function drawMarks({ canvas, lit, firstRows, lines }) {
  canvas.height = canvas.clientHeight;
  const context = canvas.getContext("2d");
  const scale = Math.min(ROW, canvas.height / lines.length);
  context.fillStyle = "#d4a72c";
  for (const node of lit) context.fillRect(0, firstRows[node] * scale, canvas.width, Math.max(2, scale));
}

// Choosing

function lightUp(column, node) {
  const place = columns.indexOf(column);
  column.lit = new Set([node]);
  for (let i = place; i > 0; i--) {
    columns[i - 1].lit = new Set([...columns[i].lit].flatMap((n) => columns[i].parents[n]));
  }
  for (let i = place + 1; i < columns.length; i++) {
    columns[i].lit = new Set([...columns[i - 1].lit].flatMap((n) => columns[i].children[n] ?? []));
  }
}

function reveal(column, row) {
  const { scroller } = column;
  const top = row * ROW;
  if (top < scroller.scrollTop || top + 2 * ROW > scroller.scrollTop + scroller.clientHeight) {
    scroller.scrollTop = top - scroller.clientHeight / 3;
  }
}

function refresh(column) {
  if (column.pane.hidden) return;
  // Constants gather at the top of a function, so the last op tells more than the first.
  const rows = [...column.lit].map((node) => column.firstRows[node]);
  if (chosen?.column === column) reveal(column, chosen.row);
  else if (rows.length) reveal(column, column.numbers ? rows[0] : rows.reduce((a, b) => Math.max(a, b)));
  column.litCount.textContent = rows.length ? `${rows.length.toLocaleString("en")} lit` : "";
  draw(column);
  drawMarks(column);
}

function choose(column, row) {
  const node = column?.owners[row] ?? -1;
  chosen = column ? { column, row } : null;
  for (const each of columns) each.lit = new Set();
  if (node >= 0) lightUp(column, node);
  columns.forEach(refresh);
  tell(node >= 0);
}

function tell(isChosen) {
  if (!isChosen) {
    const hint = "Choose a line to light up what it came from and what it became.";
    story.replaceChildren(element("div", "", hint), element("div", "", "↑ ↓ move, Esc clears."));
    return;
  }
  const steps = [];
  columns.forEach((column, i) => {
    const [lit, before] = [[...column.lit], [...(columns[i - 1]?.lit ?? [])]];
    const fused = lit.reduce((most, node) => Math.max(most, column.fused?.[node] ?? 0), 0);
    const born = lit.filter((node) => column.casts.has(node)).length;
    const cancelled = before.filter((node) => columns[i - 1].doomed.has(node)).length;
    const notes = [
      lit.length ? counted(lit.length, i ? "op" : "line") : before.length && "removed",
      fused && `fused from ${fused}`,
      born && `${counted(born, "new cast")}`,
      cancelled && `${counted(cancelled, "cast")} cancelled`,
    ].filter(Boolean);
    if (notes.length > 1 || lit.length !== before.length) steps.push(`${column.name}: ${notes.join(", ")}`);
  });
  const line = textAt(chosen.column, chosen.row).trim().slice(0, 160);
  story.replaceChildren(element("div", "", element("code", "", line)), element("div", "", steps.join("  →  ")));
}

function findNext(query) {
  const shown = columns.filter((column) => !column.pane.hidden);
  const places = shown.flatMap((column) =>
    column.lines.flatMap((text, row) => (texts[text].includes(query) ? [{ column, row }] : [])),
  );
  const order = ({ column, row }) => columns.indexOf(column) * 1e9 + row;
  const next = places.find((place) => !chosen || order(place) > order(chosen)) ?? places[0];
  if (next) choose(next.column, next.row);
  else story.replaceChildren(element("div", "", `No shown stage has “${query}”.`));
}

// Building the page

function index(column, place) {
  column.language = column.numbers ? "python" : "mlir";
  column.lit = new Set();
  column.casts = new Set(column.new_casts);
  column.doomed = new Set(columns[place + 1]?.cancelled_casts);
  column.firstRows = [];
  column.owners.forEach((node, row) => (column.firstRows[node] ??= row));
  column.children = [];
  // An op keeps its tag for as long as it stays the same op.
  column.members = (column.parents ?? []).map((parents, node) => {
    const isHeir = parents.length && /= linalg\.generic/.test(textAt(column, column.firstRows[node]));
    return column.fused[node] ?? (isHeir ? columns[place - 1].members[parents[0]] : 0);
  });
  column.parents?.forEach((parents, node) => parents.forEach((p) => (column.children[p] ??= []).push(node)));
}

function countTable(column, earlier) {
  const before = new Map(earlier?.counts ?? column.counts);
  const now = new Map([...column.counts, ...[...before.keys()].map((name) => [name, 0]), ...column.counts]);
  const rows = [...now].map(([name, count]) => {
    const change = count - (before.get(name) ?? 0);
    const cells = [count, change > 0 ? `+${change}` : change ? `−${-change}` : "", name];
    return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
  });
  return element("table", "", ...rows);
}

function makePane(column, place) {
  column.litCount = element("span", "");
  const title = element("b", "", place > 1 ? `after ${column.name}` : column.name);
  const size = element("span", "", column.counts ? counted(total(column), "op") : "");
  const head = element("details", "", element("summary", "", title, size, column.litCount));
  if (column.counts) head.append(countTable(column, columns[place - 1]));

  const width = column.lines.reduce((most, text) => Math.max(most, texts[text].length), 0);
  column.sheet = element("div", "sheet");
  Object.assign(column.sheet.style, { height: `${column.lines.length * ROW}px`, width: `${width + 20}ch` });
  column.scroller = Object.assign(element("div", "scroller", column.sheet), { tabIndex: 0 });
  if (!column.lines.length) {
    const advice = "This module names no source lines. Save it with debug information, or pass file.py:function.";
    column.scroller.append(element("div", "empty", advice));
  }
  column.canvas = element("canvas", "");
  column.pane = element("section", `pane ${column.language}`, head, element("div", "frame", column.scroller, column.canvas));

  column.scroller.onscroll = () => draw(column);
  column.scroller.onclick = ({ target }) => {
    const row = target.closest(".row");
    if (row && getSelection().isCollapsed) choose(column, Number(row.dataset.row));
  };
  column.scroller.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const row = chosen?.column === column ? chosen.row + step : Math.ceil(column.scroller.scrollTop / ROW);
    if (row in column.lines) choose(column, row);
  };
  new ResizeObserver(() => (draw(column), drawMarks(column))).observe(column.scroller);
  return column.pane;
}

function makeButton(stage, largest) {
  const button = element("button", "stage", element("b", "", stage.name));
  const note = (className, text) => button.append(element("span", className, text));
  const fusions = Object.keys(stage.fused ?? {}).length;
  if (fusions) note("fused", counted(fusions, "fusion"));
  if (stage.new_casts?.length) note("cast", `+${counted(stage.new_casts.length, "cast")}`);
  if (stage.cancelled_casts?.length) note("cast", `−${counted(stage.cancelled_casts.length, "cast")}`);
  if (stage.counts) {
    const time = stage.seconds === undefined ? "" : ` · ${(stage.seconds * 1000).toFixed(1)} ms`;
    note("", (stage.lines ? counted(total(stage), "op") : "no change") + time);
    button.append(element("div", "bar"));
    button.lastChild.style.width = `${(100 * total(stage)) / largest}%`;
  }
  button.disabled = !stage.lines;
  if (!stage.lines) return button;

  const show = (isShown) => {
    stage.pane.hidden = !isShown;
    button.setAttribute("aria-pressed", isShown);
    refresh(stage);
  };
  button.onclick = () => {
    show(stage.pane.hidden);
    stage.pane.scrollIntoView({ inline: "nearest" });
  };
  show([columns[0], columns[1], columns.at(-1)].includes(stage) && stage.lines.length > 0);
  return button;
}

columns.forEach(index);
document.getElementById("panes").append(...columns.map(makePane));
const largest = Math.max(1, ...stages.slice(1).map(total));
document.getElementById("stages").append(...stages.map((stage) => makeButton(stage, largest)));
document.getElementById("find").onkeydown = ({ key, target }) => {
  if (key === "Enter" && target.value) findNext(target.value);
};
document.onkeydown = ({ key }) => {
  if (key === "Escape") choose(null);
};
tell(false);
