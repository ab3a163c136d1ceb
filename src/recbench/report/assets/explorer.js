// The list of items.
const PAGE = 25;
const CONTROLS = ["a", "b", "show", "family", "find", "first"];
const NEED_TWO_SIDES = ["differ", "wins", "losses"];
const byId = (id) => document.getElementById(id);
const { cells, sides, rows, recorded, links, texts } = JSON.parse(byId("data").textContent);
let page = 0;

// Pairing

// For each distinct item of a side, its rows: one, or one for each repeat. The order is that of the comparisons.
function itemsOf(side) {
  const own = side.cells.flatMap((cell) => rows.filter((row) => row.cell === cell));
  own.sort((one, other) => Number(one.order > other.order) - Number(one.order < other.order));
  const items = new Map();
  for (const row of own) {
    const earlier = items.get(row.item);
    if (!earlier) items.set(row.item, [row]);
    else if (row.repeat === earlier.length && row.cell === earlier[0].cell) earlier.push(row);
  }
  return items;
}

function meanScore(repeats) {
  return repeats.reduce((sum, row) => sum + row.score, 0) / repeats.length;
}

// Each entry has the rows of A, and where there is a B, its rows and the sign of A's lead.
function entriesOf(a, b) {
  if (a === "") return rows.map((row) => ({ a: [row] }));
  if (b === "") return rows.filter((row) => sides[a].cells.includes(row.cell)).map((row) => ({ a: [row] }));
  const others = itemsOf(sides[b]);
  const shared = [...itemsOf(sides[a])].filter(([item]) => others.has(item));
  const used = Number(byId("first").value) || shared.length; // a comparison may have stopped early
  return shared.slice(0, used).map(([item, own]) => {
    const lead = meanScore(own) - meanScore(others.get(item));
    return { a: own, b: others.get(item), sign: Math.abs(lead) < 1e-12 ? 0 : Math.sign(lead) };
  });
}

function isShown(entry) {
  const [show, family, find] = ["show", "family", "find"].map((id) => byId(id).value);
  const fits = {
    "": true,
    wrong: meanScore(entry.a) < 1,
    differ: entry.sign !== 0,
    wins: entry.sign > 0,
    losses: entry.sign < 0,
  };
  const searched = [...entry.a, ...(entry.b ?? [])].flatMap((row) => [row.id, row.question, row.reply]);
  return fits[show] && (!family || cells[entry.a[0].cell].family === family)
    && searched.some((text) => text.toLowerCase().includes(find.toLowerCase()));
}

// Drawing

function line(entry) {
  const [first] = entry.a;
  const label = (text) => element("span", "", text);
  const heading = entry.b
    ? [label(first.id), label("A"), verdict(entry.a), label("B"), verdict(entry.b)]
    : [label(cells[first.cell].name), label(first.id + (first.repeat ? `, repeat ${first.repeat}` : "")), verdict(entry.a)];
  const question = element("span", "quiet", first.question.slice(0, 90));
  return folded("", [...heading, question], () => item([entry.a, entry.b].filter(Boolean)));
}

// Wins come before losses, each under a heading.
function withHeadings(entries) {
  const titles = { 1: "A wins", "-1": "A loses" };
  return entries.flatMap((entry, at) => {
    const startsAPart = byId("show").value === "differ" && entry.sign !== entries[at - 1]?.sign;
    return startsAPart ? [element("h3", "part", titles[entry.sign]), line(entry)] : [line(entry)];
  });
}

function draw() {
  byId("b").disabled = byId("a").value === "";
  if (byId("b").disabled) byId("b").value = "";
  const hasTwoSides = byId("b").value !== "";
  for (const option of byId("show").options) option.disabled = !hasTwoSides && NEED_TWO_SIDES.includes(option.value);
  if (byId("show").selectedOptions[0].disabled) byId("show").value = "";

  const all = entriesOf(byId("a").value, byId("b").value);
  const found = all.filter(isShown);
  if (byId("show").value === "differ") found.sort((one, other) => other.sign - one.sign);
  page = Math.max(0, Math.min(page, Math.ceil(found.length / PAGE) - 1));
  const shown = found.slice(page * PAGE, (page + 1) * PAGE);
  const range = found.length > PAGE ? `, showing ${page * PAGE + 1} to ${page * PAGE + shown.length}` : "";
  const [wins, losses] = [1, -1].map((sign) => all.filter((entry) => entry.sign === sign).length);
  byId("count").textContent = hasTwoSides
    ? `${found.length} of ${all.length} items that both ran${range}. Of all those, A wins ${wins} and loses ${losses}.`
    : `${found.length} of ${all.length} rows${range}.`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = (page + 1) * PAGE >= found.length;
  byId("rows").replaceChildren(...withHeadings(shown));
}

// The address

function applyFilters(hash) {
  const filters = new URLSearchParams(hash.slice(1));
  for (const id of CONTROLS) {
    byId(id).value = filters.get(id) ?? "";
    if (byId(id).selectedIndex < 0) byId(id).value = "";
  }
  page = (Number.parseInt(filters.get("page")) || 1) - 1;
  draw();
}

function remember(method) {
  const filters = new URLSearchParams(CONTROLS.map((id) => [id, byId(id).value]).filter(([, value]) => value));
  if (page) filters.set("page", page + 1);
  try {
    history[method](null, "", `${location.href.split("#")[0]}#${filters}`);
  } catch {
    // A sandboxed frame, such as MLflow's preview, may have no address to change.
  }
}

function goTo(id) {
  byId(id).scrollIntoView();
  byId(id).focus({ preventScroll: true });
}

function change(wantedPage, method = "pushState") {
  page = wantedPage;
  draw();
  remember(method);
}

sides.forEach((side, number) => ["a", "b"].forEach((id) => byId(id).add(new Option(side.name, number))));
for (const name of new Set(cells.map((cell) => cell.family))) byId("family").add(new Option(name, name));
for (const id of ["a", "b"]) byId(id).addEventListener("input", () => (byId("first").value = ""));
for (const id of ["a", "b", "show", "family"]) byId(id).addEventListener("input", () => change(0));
// One search is one step back, however many letters it has.
const isSearching = () => new URLSearchParams(location.hash.slice(1)).has("find");
byId("find").addEventListener("input", () => change(0, isSearching() ? "replaceState" : "pushState"));
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("previous").addEventListener("click", () => change(page - 1));
byId("next").addEventListener("click", () => change(page + 1));
addEventListener("popstate", () => applyFilters(location.hash));

// The script follows links within the page itself: a sandboxed frame would not, and the filters would be lost.
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const target = link.getAttribute("href");
    if (!target.includes("=")) return goTo(target.slice(1));
    applyFilters(target);
    remember("pushState");
    goTo("explorer");
  });
}

// A phone's first screen has room only for the verdicts and their next steps.
if (matchMedia("(max-width: 700px)").matches) for (const node of document.querySelectorAll("#answer details")) node.open = false;

applyFilters(location.hash);
if (location.hash.includes("=")) goTo("explorer");
