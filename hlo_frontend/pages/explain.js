"use strict";
// A column is a stage's lines; each line belongs to a node, and each node has parents in the
// column before. Only the rows in view exist, so a page of any size stays quick.

const { columns: stages, texts, tokens, failed } = JSON.parse(document.getElementById("data").textContent);
const ROW = 18;
const SPARE_ROWS = 20;
const columns = stages.filter((stage) => stage.lines);
const result = failed || columns.length < 3 ? null : columns.at(-1);
const story = document.getElementById("story");
const search = document.getElementById("find");
const hitCount = document.getElementById("hit-count");
let chosen = null; // { column, row }

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children); // strings stay text
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const total = (stage) => stage.counts.reduce((sum, [, count]) => sum + count, 0);
const timeOf = (stage) => `${(stage.seconds * 1000).toFixed(1)} ms`;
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

function withHits(text, language) {
  const pieces = search.value ? text.split(search.value) : [text];
  return pieces.flatMap((piece, i) => [...(i ? [element("mark", "", search.value)] : []), ...highlighted(piece, language)]);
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
    made.append(text.slice(0, text.length - code.length), ...tags, ...withHits(code, column.language));
  }
  if (column.lit.has(node)) made.classList.add(chosen.column === column ? "chosen" : "related");
  if (column.current === row) made.classList.add("current");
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

// An op of a called function belongs to the line of each call. That counts only towards the
// source column: one call must not lead to what another call became.
function throughCalls(column, nodes, from, to) {
  const reached = new Set(nodes);
  const seen = new Set();
  for (const node of reached) {
    for (const callee of column[from][node] ?? []) {
      if (!seen.has(callee)) callee[to].forEach((other) => reached.add(other));
      seen.add(callee);
    }
  }
  return reached;
}

// For each column, the nodes that this one came from or became.
function related(place, node) {
  const follow = (nodes, links) => new Set([...nodes].flatMap((n) => links[n] ?? []));
  const found = [];
  found[place] = new Set([node]);
  for (let i = place + 1; i < columns.length; i++) found[i] = follow(found[i - 1], columns[i].children);
  if (place === 0) return found.map((nodes, i) => throughCalls(columns[i], nodes, "called", "nodes"));
  let withCalls = throughCalls(columns[place], [node], "home", "calls");
  for (let i = place; i > 0; i--) {
    found[i - 1] = follow(found[i], columns[i].parents);
    withCalls = follow(withCalls, columns[i].parents);
  }
  found[0] = withCalls;
  return found;
}

// Scrolls to a row, and sideways to the search hit in it.
function reveal(column, row) {
  const { scroller, sheet } = column;
  const top = row * ROW;
  if (top < scroller.scrollTop || top + 2 * ROW > scroller.scrollTop + scroller.clientHeight) {
    scroller.scrollTop = top - scroller.clientHeight / 3;
  }
  scroller.scrollLeft = 0;
  draw(column);
  const hit = chosen.column === column && sheet.querySelector(`[data-row="${row}"] mark`);
  if (hit && hit.offsetLeft + hit.offsetWidth > scroller.clientWidth) {
    scroller.scrollLeft = hit.offsetLeft - scroller.clientWidth / 3;
  }
}

function litRows({ lit, firstRows }) {
  return [...lit].map((node) => firstRows[node]).sort((a, b) => a - b);
}

// Constants and empty tensors gather at the top of a function, and tell the least.
function mostTelling(column, rows) {
  if (column.numbers) return rows[0];
  const isDull = (row) => /\.(constant|empty|fill|func|return)\b|^\s*return\b/.test(textAt(column, row));
  return rows.findLast((row) => !isDull(row)) ?? rows.at(-1);
}

function refresh(column, wanted) {
  if (column.pane.hidden) return;
  const rows = litRows(column);
  const isChosen = chosen?.column === column;
  column.current = isChosen ? chosen.row : (wanted ?? mostTelling(column, rows));
  column.litCount.textContent = `${rows.indexOf(column.current) + 1} of ${rows.length.toLocaleString("en")} lit`;
  column.stepper.hidden = isChosen || !rows.length;
  if (column.current === undefined) draw(column);
  else reveal(column, column.current);
  drawMarks(column);
}

function stepLit(column, step) {
  const rows = litRows(column);
  refresh(column, rows.at((rows.indexOf(column.current) + step) % rows.length));
}

function choose(column, row) {
  const node = column?.owners[row] ?? -1;
  chosen = column ? { column, row } : null;
  const found = node >= 0 ? related(columns.indexOf(column), node) : [];
  columns.forEach((each, i) => (each.lit = found[i] ?? new Set()));
  columns.forEach((each) => refresh(each));
  column?.pane.scrollIntoView({ block: "nearest", inline: "nearest" });
  tell(node >= 0);
}

function move(step) {
  const focused = columns.find(({ scroller }) => scroller === document.activeElement);
  const column = focused ?? chosen?.column;
  if (!column || column.pane.hidden) return;
  const row = chosen?.column === column ? chosen.row + step : (column.current ?? Math.ceil(column.scroller.scrollTop / ROW));
  if (row in column.lines) choose(column, row);
}

function tell(isChosen) {
  if (!isChosen) {
    const hint = "Choose a line to light up what it came from and what it became.";
    story.replaceChildren(element("div", "", hint), element("div", "", "↑ ↓ move, Esc clears."));
    return;
  }
  const steps = [];
  if (chosen.column.numbers && !columns[1].lit.size) steps.push("No op comes from this line.");
  columns.forEach((column, i) => {
    const [lit, before] = [[...column.lit], [...(columns[i - 1]?.lit ?? [])]];
    const fused = lit.reduce((most, node) => Math.max(most, column.fused?.[node] ?? 0), 0);
    const born = lit.filter((node) => column.casts.has(node)).length;
    const cancelled = before.filter((node) => columns[i - 1].doomed.has(node)).length;
    const notes = [
      lit.length ? counted(lit.length, i ? "op" : "line") : i > 1 && before.length && "removed",
      fused && `fused from ${fused}`,
      born && `${counted(born, "new cast")}`,
      cancelled && `${counted(cancelled, "cast")} cancelled`,
    ].filter(Boolean);
    const isNews = notes.length > 1 || (notes.length && lit.length !== before.length);
    if (isNews && columns[1].lit.size) steps.push(`${column.name}: ${notes.join(", ")}`);
  });
  const line = textAt(chosen.column, chosen.row).trim().slice(0, 160);
  story.replaceChildren(element("div", "", element("code", "", line)), element("div", "", steps.join("  →  ")));
}

// Searching

function hitsOf(query) {
  return columns
    .filter((column) => query && !column.pane.hidden)
    .flatMap((column) => column.lines.flatMap((text, row) => (texts[text].includes(query) ? [{ column, row }] : [])));
}

function find(step) {
  const hits = hitsOf(search.value);
  const order = ({ column, row }) => columns.indexOf(column) * 1e9 + row;
  const isAhead = (hit) => !chosen || step * (order(hit) - order(chosen)) > 0;
  const hit = step > 0 ? (hits.find(isAhead) ?? hits[0]) : (hits.findLast(isAhead) ?? hits.at(-1));
  hitCount.textContent = hit ? `${hits.indexOf(hit) + 1} of ${hits.length}` : search.value && "no hits";
  if (!hit) return;
  if (document.activeElement?.matches(".scroller")) document.activeElement.blur();
  choose(hit.column, hit.row);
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
  column.called = []; // for a node, the functions that it calls
  column.home = []; // for a node, the called function that it is in
  for (const [nodes, calls] of column.callees ?? []) {
    const callee = { nodes, calls };
    calls.forEach((node) => (column.called[node] ??= []).push(callee));
    nodes.forEach((node) => (column.home[node] = [callee]));
  }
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

function stepButtons(noun, go) {
  return [["‹", "Previous", -1], ["›", "Next", 1]].map(([sign, word, step]) => {
    const label = `${word} ${noun}`;
    return Object.assign(element("button", "step", sign), { title: label, ariaLabel: label, onclick: () => go(step) });
  });
}

function makePane(column, place) {
  column.litCount = element("span", "");
  column.stepper = element("div", "stepper", column.litCount, ...stepButtons("lit line", (step) => stepLit(column, step)));
  const title = element("b", "", column === result ? "Result" : place > 1 ? `after ${column.name}` : column.name);
  const size = element("span", "", column.counts ? counted(total(column), "op") : "");
  const head = element("details", "", element("summary", "", title, size));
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
  column.pane = element("section", `pane ${column.language}`, head, column.stepper, element("div", "frame", column.scroller, column.canvas));

  column.scroller.onscroll = () => draw(column);
  column.scroller.onclick = ({ target }) => {
    const row = target.closest(".row");
    if (row && getSelection().isCollapsed) choose(column, Number(row.dataset.row));
  };
  new ResizeObserver(() => (draw(column), drawMarks(column))).observe(column.scroller);
  return column.pane;
}

function makeButton(stage, largest) {
  const button = element("button", "stage", element("b", "", stage === result ? "Result" : stage.name));
  const note = (className, text) => button.append(element("span", className, text));
  if (stage === result) note("", `after ${stage.name}`);
  const fusions = Object.keys(stage.fused ?? {}).length;
  if (fusions) note("fused", counted(fusions, "fusion"));
  if (stage.new_casts?.length) note("cast", `+${counted(stage.new_casts.length, "cast")}`);
  if (stage.cancelled_casts?.length) note("cast", `−${counted(stage.cancelled_casts.length, "cast")}`);
  if (stage.counts) {
    note("", counted(total(stage), "op") + (stage.seconds === undefined ? "" : ` · ${timeOf(stage)}`));
    button.append(element("div", "bar"));
    button.lastChild.style.width = `${(100 * total(stage)) / largest}%`;
  }

  const show = (isShown) => {
    stage.pane.hidden = !isShown;
    button.setAttribute("aria-pressed", isShown);
    refresh(stage);
  };
  button.onclick = () => {
    show(stage.pane.hidden);
    stage.pane.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  show([columns[0], columns[1], columns.at(-1)].includes(stage) && stage.lines.length > 0);
  return button;
}

columns.forEach(index);
document.getElementById("panes").append(...columns.map(makePane));
const largest = Math.max(1, ...stages.slice(1).map(total));
document.getElementById("stages").append(...columns.map((column) => makeButton(column, largest)));
const idle = stages.filter((stage) => !stage.lines).map((stage) => `${stage.name} (${timeOf(stage)})`);
if (idle.length) document.getElementById("idle").append(element("summary", "", `${idle.length} of the passes changed nothing`), idle.join(", "));
search.oninput = () => {
  hitCount.textContent = search.value && counted(hitsOf(search.value).length, "hit");
  columns.forEach(draw);
};
search.onkeydown = ({ key, shiftKey }) => {
  if (key === "Enter") find(shiftKey ? -1 : 1);
};
document.getElementById("hits").append(...stepButtons("hit", find));
document.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape") choose(null);
  if (!step) return;
  event.preventDefault();
  move(step);
};
tell(false);
