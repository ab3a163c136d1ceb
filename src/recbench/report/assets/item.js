// One item, opened: the replies beside the expected one, and what each side sent. Study text only becomes text nodes.
const MAX_MARKS = 200;
const LONGEST_MARK = 2000;
const LAST_MESSAGES = 2; // they are what the reply answers, so they are never folded
const stored = (number) => texts[number] ?? "(left out of this report; see rows.jsonl)";

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function highlighted(text, answers) {
  const box = element("pre", "");
  box.tabIndex = 0;
  const choices = answers.filter((answer) => answer.length <= LONGEST_MARK).map((answer) => answer.replace(/[^\w\s]/g, "\\$&"));
  let end = 0;
  const matches = choices.length ? [...text.matchAll(new RegExp(choices.join("|"), "gi"))] : [];
  for (const found of matches.slice(0, MAX_MARKS)) {
    box.append(text.slice(end, found.index), element("mark", "", found[0]));
    end = found.index + found[0].length;
  }
  box.append(text.slice(end));
  return box;
}

function verdict(repeats) {
  const isRight = meanScore(repeats) === 1;
  const miss = repeats.length > 1 ? `mean score ${meanScore(repeats).toFixed(2)}` : repeats[0].miss;
  return element("span", isRight ? "good" : "bad", isRight ? "✓ right" : `✗ ${miss}`);
}

// A long text opens at its first mark or change.
function reveal(node, ...parts) {
  node.append(...parts);
  for (const box of node.querySelectorAll("pre")) box.scrollTop = (box.querySelector("mark, del, ins")?.offsetTop ?? 0) - 60;
}

function folded(className, summary, partsOf) {
  const node = element("details", className, element("summary", "", ...summary));
  node.addEventListener("toggle", () => reveal(node, ...partsOf()), { once: true });
  return node;
}

// Follows the links back from the last one. Two turns have the same key if they have the same title and text.
function turnsOf(last) {
  const turns = [];
  for (let at = last; at !== null; at = links[at][0]) {
    const [, title, ...numbers] = links[at];
    turns.push({ title, key: [title, ...numbers].join(), text: numbers.map(stored).join("") });
  }
  return turns.reverse();
}

function message(title, box) {
  const node = element("div", "turn", element("h4", "", title), box);
  node.dataset.role = title.split(/\W/)[0];
  return node;
}

const conversation = (turns, answers) => turns.map(({ title, text }) => message(title, highlighted(text, answers)));

function changeOf([before, after]) {
  if (!before || !after) return before ? "removed" : "added";
  return before.key === after.key ? "" : "changed";
}

function changedMessage([before, after]) {
  const box = highlighted("", []);
  for (const [tag, text] of textChanges(before?.text ?? "", after?.text ?? "")) box.append(element(tag, "", text));
  return message(`${(before ?? after).title}, ${changeOf([before, after])}`, box);
}

// The request that a side sent, against the recorded one.
function againstTheRecording(row) {
  const pairs = pairedMessages(turnsOf(recorded[row.item]), turnsOf(row.sent));
  const changes = pairs.map(changeOf);
  const counts = ["changed", "removed", "added"].map((kind) => [changes.filter((each) => each === kind).length, kind]);
  const told = counts.filter(([count]) => count).map((each) => each.join(" ")).join(", ");
  const legend = [". Text that it ", element("del", "", "removed"), " or ", element("ins", "", "added"), " is marked."];
  const opening = told ? [`Against the recorded messages: ${told}`, ...legend] : ["Every text is as recorded."];
  const parts = [element("p", "quiet", ...opening)];
  const unchanged = [];
  const fold = (turns) => {
    if (!turns.length) return;
    const summary = [`${turns.length} unchanged${turns.length > 1 ? ", ending with" : ":"} `, element("span", "quiet", turns.at(-1).text.slice(0, 60))];
    parts.push(folded("fold", summary, () => conversation(turns, [])));
  };
  pairs.forEach((pair, at) => {
    if (!changes[at] && at < pairs.length - LAST_MESSAGES) return unchanged.push(pair[0]);
    fold(unchanged.splice(0));
    parts.push(changes[at] ? changedMessage(pair) : conversation([pair[0]], [])[0]);
  });
  return [...parts, folded("fold", ["All calls in full, with their replies"], () => conversation(turnsOf(row.turns), []))];
}

const nameOf = (row) => cells[row.cell].name + (row.repeat ? `, repeat ${row.repeat}` : "");

function reply(row) {
  const parts = [element("h3", "", nameOf(row), " ", verdict([row])), highlighted(row.reply, [])];
  if (row.why !== null) parts.push(element("p", "why", stored(row.why), " ", element("span", "quiet", cells[row.cell].checker)));
  if (row.judge !== null) parts.push(element("h4", "", "The judge's reason"), highlighted(stored(row.judge), []));
  return parts;
}

function request(row) {
  const isATurn = row.item in recorded && row.sent !== null;
  const parts = isATurn ? againstTheRecording(row) : conversation(turnsOf(row.turns), row.answers);
  return [element("h3", "", `What ${nameOf(row)} sent`), ...parts];
}

// Each side has a row for each repeat.
function item(ownRows) {
  const [[first]] = ownRows;
  const isRecorded = first.item in recorded;
  const sections = (partsOf) => ownRows.map((own) => element("section", "", ...own.flatMap(partsOf)));
  const expected = element("section", "", element("h3", "", isRecorded ? "Recorded" : "Expected"), highlighted(first.answers.join(" / "), []));
  return [
    ...(isRecorded ? [] : [element("p", "", first.question)]),
    element("div", "replies", ...(first.answers.length ? [expected] : []), ...sections(reply)),
    element("div", "columns", ...sections(request)),
  ];
}
