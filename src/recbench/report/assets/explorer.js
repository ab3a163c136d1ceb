// The item explorer. Study text only ever becomes a text node.
"use strict";
const PAGE = 25;
const MAX_MARKS = 200;
const byId = (id) => document.getElementById(id);
const { cells, rows, texts } = JSON.parse(byId("data").textContent);
let page = 0;

const sameItem = new Map();
for (const row of rows) {
  const key = JSON.stringify([cells[row.cell].family, cells[row.cell].seed, row.id]);
  if (!sameItem.has(key)) sameItem.set(key, []);
  row.siblings = sameItem.get(key);
  row.siblings.push(row);
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function partner(row) {
  const wanted = byId("beside").value;
  const others = row.siblings.filter((other) => other !== row && (!wanted || cells[other.cell].system === wanted));
  return others.find((other) => other.correct !== row.correct) ?? others[0];
}

function highlighted(text, answers) {
  const box = element("pre", "");
  box.tabIndex = 0;
  const choices = answers.filter(Boolean).map((answer) => answer.replace(/[^\w\s]/g, "\\$&"));
  let end = 0;
  for (const found of [...text.matchAll(new RegExp(choices.join("|"), "gi"))].slice(0, MAX_MARKS)) {
    box.append(text.slice(end, found.index), element("mark", "", found[0]));
    end = found.index + found[0].length;
  }
  box.append(text.slice(end));
  return box;
}

function verdict(row) {
  return element("span", row.correct ? "good" : "bad", row.correct ? "✓ right" : `✗ ${row.why}`);
}

function side(row) {
  const parts = [...row.replies];
  const stored = (number) => texts[number] ?? "(left out of this report; see rows.jsonl)";
  if (row.evidence !== null) parts.push(["Evidence", stored(row.evidence) || "(nothing found)"]);
  if (row.context !== null) parts.push(["Context", stored(row.context)]);
  const blocks = parts.flatMap(([title, text]) => [element("h4", "", title), highlighted(text, row.answers)]);
  return element("section", "", element("h3", "", cells[row.cell].name, " ", verdict(row)), ...blocks);
}

function entry(row) {
  const names = [cells[row.cell].name, row.id].map((text) => element("span", "", text));
  const node = element("details", "", element("summary", "", ...names, verdict(row)));
  node.addEventListener("toggle", () => {
    const question = element("p", "", row.question, " Answer: ", element("mark", "", row.answers.join(" / ")));
    node.append(question, element("div", "columns", ...[row, partner(row)].filter(Boolean).map(side)));
    for (const box of node.querySelectorAll("pre")) box.scrollTop = (box.querySelector("mark")?.offsetTop ?? 0) - 60;
  }, { once: true });
  return node;
}

function matches(row) {
  const cell = cells[row.cell];
  const [system, family, show, find] = ["system", "family", "show", "find"].map((id) => byId(id).value);
  return (!system || cell.system === system) && (!family || cell.family === family)
    && (show !== "wrong" || !row.correct)
    && (show !== "discordant" || partner(row)?.correct === !row.correct)
    && (!find || [row.id, row.question, ...row.replies.map(([, text]) => text)]
      .some((text) => text.toLowerCase().includes(find.toLowerCase())));
}

function show(wantedPage) {
  const found = rows.filter(matches);
  page = wantedPage;
  const shown = found.slice(page * PAGE, (page + 1) * PAGE);
  const range = found.length > PAGE ? `, showing ${page * PAGE + 1} to ${page * PAGE + shown.length}` : "";
  byId("count").textContent = `${found.length} of ${rows.length} rows${range}.`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = (page + 1) * PAGE >= found.length;
  byId("rows").replaceChildren(...shown.map(entry));
}

for (const [id, key] of [["system", "system"], ["beside", "system"], ["family", "family"]]) {
  for (const name of new Set(cells.map((cell) => cell[key]))) byId(id).add(new Option(name, name));
}
for (const id of ["system", "family", "show", "beside", "find"]) byId(id).addEventListener("input", () => show(0));
byId("previous").addEventListener("click", () => show(page - 1));
byId("next").addEventListener("click", () => show(page + 1));
show(0);
