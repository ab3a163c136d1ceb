"""Asks for a part that varies among the lines of one template, in a log whose records have no fields to ask for."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from recbench.core.item import NOT_FOUND
from recbench.data.log_fields import Fact, best_guesses, commonest, folded, is_hard_to_guess, is_plain
from recbench.data.readers.logs import Log, LogEntry
from recbench.scorers.text import mentions

BLANK = "___"
LONGEST_LINE = 400
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, whose letters run into the values beside them
_IN_A_WORD = rf"""(?:[^\s=,;()\[\]{{}}<>"'`|\u3000-\u303f\uff01-\uff20{_UNSPACED}]|(?<=\d),(?=\d{{3}}\b))"""
_WORD = re.compile(rf"[{_UNSPACED}]+|(?!:){_IN_A_WORD}*[^\W_{_UNSPACED}]")
_HAS_A_DIGIT = re.compile(r"\d").search
_HAS_A_TIME = re.compile(r"\d:\d\d:\d\d").search
_NUMBER = "0"
"""Stands for each word with a digit while templates are found."""
_SIMILARITY = 0.6
_MOST_TEMPLATES = 2000


class _Line(NamedTuple):
    text: str
    words: tuple[str, ...]
    template: int


class _Blank(NamedTuple):
    entry: LogEntry
    line: _Line
    at: int
    """The position of the word that is asked for."""

    @property
    def word(self) -> str:
        return self.line.words[self.at]

    @property
    def slot(self) -> tuple[int, int]:
        return self.line.template, self.at

    def around(self) -> tuple[str, str]:
        found = list(_WORD.finditer(self.line.text))[self.at]
        return self.line.text[: found.start()], self.line.text[found.end() :]


class Templates:
    """A question quotes a whole line with one word blanked out. So it needs no names and no unique id."""

    def __init__(self, log: Log) -> None:
        from drain3.drain import Drain

        drain = Drain(sim_th=_SIMILARITY, max_clusters=_MOST_TEMPLATES)
        cluster_of = cache(lambda masked: drain.add_log_message(masked)[0])
        repeats = Counter(text for entry in log.entries for text in _texts_of(entry) if len(text) <= LONGEST_LINE)
        self._lines: dict[str, _Line] = {}
        self._word_counts: Counter[str] = Counter()
        clusters: dict[int, Any] = {}
        for text in repeats:
            words = tuple(_WORD.findall(text))
            cluster = cluster_of(" ".join(_NUMBER if _HAS_A_DIGIT(word) else word for word in words))
            clusters[cluster.cluster_id] = cluster
            self._lines[text] = _Line(text, words, cluster.cluster_id)
            self._word_counts.update(words)
        self._repeated = {text for text, count in repeats.items() if count > 1}
        self._by_length: defaultdict[int, list[_Line]] = defaultdict(list)
        by_template: defaultdict[int, list[_Line]] = defaultdict(list)
        for line in self._lines.values():
            self._by_length[len(line.words)].append(line)
            by_template[line.template].append(line)
        self._in_doubt = cache(self._find_doubts)
        self._names: dict[tuple[int, int], str] = {}
        """Names each position of a template that is worth asking for."""
        self._best_guesses: dict[tuple[int, int], set[str]] = {}
        for template, lines in by_template.items():
            shape = [
                "*" if word in (_NUMBER, drain.param_str) else word for word in clusters[template].log_template_tokens
            ]
            for at in (at for at, word in enumerate(shape) if word == "*"):
                counts: Counter[str] = Counter()
                for line in lines:
                    counts[folded(line.words[at])] += repeats[line.text]
                if is_hard_to_guess(counts):
                    self._names[template, at] = " ".join([*shape[:at], BLANK, *shape[at + 1 :]])
                    self._best_guesses[template, at] = best_guesses(counts)
        self.count = len(by_template)

    def describe(self) -> str:
        asked = len({template for template, _ in self._names})
        return f"Asked for: a part that varies, in the lines of {asked} of its {self.count} templates."

    def is_asked_about(self, entry: LogEntry) -> bool:
        """A line that every log of this program has is not, so the ledger does not take a new log for a used one."""
        return any(self._blanks(entry))

    can_be_missed = is_asked_about

    def facts(self, entries: Sequence[LogEntry], rng: random.Random) -> Iterator[Fact]:
        """Yields what can be asked, in a random order. The first fact's record holds none of the later answers."""
        blanks = [blank for entry in entries for blank in self._blanks(entry)]
        rng.shuffle(blanks)
        usual = cache(lambda name: commonest(Counter(map(folded, self._words_at(entries, name)))))
        first = None
        for blank in blanks:
            if folded(blank.word) in usual(self._names[blank.slot]) or _fitting(blank, entries) != 1:
                continue
            if first is None or not mentions(first.said, blank.word):
                first = first or blank.entry
                yield self._fact(blank, blank.word)

    def absent(self, other: LogEntry, entries: Sequence[LogEntry], rng: random.Random) -> Fact | None:
        """Asks about a line of another document, unless `entries` have one like it."""
        blank = rng.choice(list(self._blanks(other)))
        fact = self._fact(blank, NOT_FOUND)
        return None if _fitting(blank, entries) or any(mentions(entry.said, fact.key) for entry in entries) else fact

    def values(self, entries: Sequence[LogEntry], field: str) -> list[str]:
        return list(dict.fromkeys(self._words_at(entries, field)))

    def _lines_in(self, entry: LogEntry) -> Iterator[_Line]:
        return (self._lines[text] for text in _texts_of(entry) if text in self._lines)

    def _words_at(self, entries: Sequence[LogEntry], name: str) -> Iterator[str]:
        for line in (line for entry in entries for line in self._lines_in(entry)):
            yield from (word for at, word in enumerate(line.words) if self._names.get((line.template, at)) == name)

    def _blanks(self, entry: LogEntry) -> Iterator[_Blank]:
        """Yields the words that are hard to guess, where the rest of the line is like no other in the log."""
        for line in self._lines_in(entry):
            if line.text in self._repeated or BLANK in line.text or "\ufffd" in line.text:
                continue
            for at, word in enumerate(line.words):
                guesses = self._best_guesses.get((line.template, at))
                if guesses is None or folded(word) in guesses or line.text in self._in_doubt(len(line.words), at):
                    continue
                blank = _Blank(entry, line, at)
                if is_plain(word, entry) and not _HAS_A_TIME(word) and not _is_given(word, " ".join(blank.around())):
                    yield blank

    def _find_doubts(self, length: int, at: int) -> set[str]:
        """Returns the lines of this many words that read like another once the word at `at` is blanked out."""
        lines = self._by_length[length]
        rests = [hash(" ".join(line.words[:at] + line.words[at + 1 :]).casefold()) for line in lines]
        counts = Counter(rests)
        return {line.text for line, rest in zip(lines, rests, strict=True) if counts[rest] > 1}

    def _fact(self, blank: _Blank, answer: str) -> Fact:
        before, after = blank.around()
        words = blank.line.words
        rarest = min(words[: blank.at] + words[blank.at + 1 :], key=self._word_counts.__getitem__)
        question = f"What stands in place of {BLANK} in this line of the log?\n{before}{BLANK}{after}"
        return Fact(question, rarest, self._names[blank.slot], answer)


def _texts_of(entry: LogEntry) -> Iterator[str]:
    return filter(None, map(str.strip, entry.said.split("\n")))


def _is_given(word: str, rest: str) -> bool:
    """Short numbers only turn up inside longer ones by chance."""
    return mentions(rest, word) or (len(word) > 2 and folded(word) in folded(rest))


def _fitting(blank: _Blank, entries: Sequence[LogEntry]) -> int:
    """Counts the lines that a reader could take for the one that is quoted, with anything in its blank."""
    before, after = map(folded, blank.around())
    texts = (folded(text) for entry in entries for text in _texts_of(entry))
    return sum(before in text and after in text[text.index(before) + len(before) :] for text in texts)
