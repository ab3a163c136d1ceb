// The difference between two lists, and between two texts or conversations by means of that.
"use strict";
const MAX_STEPS = 5_000_000; // beyond these, what is left of a text counts as replaced whole

// Returns where the longest stretch that both lists have starts in each, and its size.
function longestShared(before, after, budget) {
  const most = Math.min(before.length, after.length);
  let [start, end] = [0, 0];
  while (start < most && before[start] === after[start]) start += 1;
  while (end < most && before.at(-1 - end) === after.at(-1 - end)) end += 1;
  let best = start >= end ? [0, 0, start] : [before.length - end, after.length - end, end];
  if (2 * best[2] >= most || budget.steps < 0) return best;

  const places = new Map(after.map((each) => [each, []]));
  after.forEach((each, j) => places.get(each).push(j));
  budget.steps -= before.length + after.length;
  let sizes = new Map();
  for (let i = 0; i < before.length && budget.steps >= 0; i += 1) {
    const longer = new Map();
    for (const j of places.get(before[i]) ?? []) {
      const size = (sizes.get(j - 1) ?? 0) + 1;
      longer.set(j, size);
      if (size > best[2]) best = [i + 1 - size, j + 1 - size, size];
    }
    budget.steps -= longer.size;
    sizes = longer;
  }
  return best;
}

// Cuts both lists into stretches, each as [before, after]. Where they agree, the two are the same array.
function stretches(before, after, budget) {
  const [found, open] = [[], [[before, after]]];
  while (open.length) {
    const [a, b] = open.pop();
    const [i, j, size] = a === b ? [0, 0, 0] : longestShared(a, b, budget);
    const shared = a.slice(i, i + size);
    // A comma or a space that both have by chance would only break up a replacement.
    if (!shared.some((each) => /[\p{L}\p{N}]/u.test(each))) found.push([a, b]);
    else open.push([a.slice(i + size), b.slice(j + size)], [shared, shared], [a.slice(0, i), b.slice(0, j)]);
  }
  return found;
}

// Returns [tag, text] for each piece. Without the tag "ins" they spell `before`, and without "del" `after`.
// What was added comes first, since a long removal would push it out of sight.
function textChanges(before, after) {
  const words = (text) => text.match(/[\p{L}\p{N}]+|\s+|./gsu) ?? [];
  return stretches(words(before), words(after), { steps: MAX_STEPS })
    .flatMap(([a, b]) => (a === b ? [["span", a.join("")]] : [["ins", b.join("")], ["del", a.join("")]]))
    .filter(([, text]) => text);
}

// Returns [recorded, sent] for each message. One that was removed or added has no partner.
function pairedMessages(recorded, sent) {
  const roles = (turns) => turns.map((turn) => turn.title).join();
  if (roles(recorded) === roles(sent)) return recorded.map((turn, at) => [turn, sent[at]]);
  const byKey = new Map([...recorded, ...sent].map((turn) => [turn.key, turn]));
  const keys = (turns) => turns.map((turn) => turn.key);
  return stretches(keys(recorded), keys(sent), { steps: MAX_STEPS }).flatMap((both) => {
    const [before, after] = both.map((own) => own.map((key) => byKey.get(key)));
    const pairs = before.map((turn) => [turn, after[0]?.title === turn.title ? after.shift() : undefined]);
    return [...pairs, ...after.map((turn) => [undefined, turn])];
  });
}
