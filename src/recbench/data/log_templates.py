"""Asks for a part that varies among the lines of one template, in a log whose records have no fields to ask for."""

import random
import re
import sys
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import regex

from recbench.core.item import NOT_FOUND
from recbench.data.log_fields import Fact, best_guesses, commonest, folded, is_hard_to_guess, is_plain
from recbench.data.readers.logs import Log, LogEntry
from recbench.scorers.text import mentions

BLANK = "___"
LONGEST_LINE = 400
_UNSPACED = r"\p{Han}\p{scx=Hira}\p{scx=Kana}"  # their letters run into the values beside them
_IN_A_WORD = rf"""(?:[^\s=,;()\[\]{{}}<>"'`|，：；！？（）{_UNSPACED}]|(?<=\d),(?=\d{{3}}\b))"""
_WORD = regex.compile(rf"[\p{{L}}&&[{_UNSPACED}]]+|(?!:){_IN_A_WORD}*[\w--[_{_UNSPACED}]]", regex.VERSION1)
_HAS_A_DIGIT = re.compile(r"\d").search
_HAS_A_TIME = re.compile(r"\d:\d\d:\d\d").search
_NUMBER = "0"
"""Stands for each word with a digit while templates are found."""
_VARIES = "*"
_SIMILARITY = 0.6
_MOST_TEMPLATES = 2000


class _Line(NamedTuple):
    text: str
    words: tuple[str, ...]
    template: int


class _Slot(NamedTuple):
    name: str
    best_guesses: set[str]


class _Blank(NamedTuple):
    entry: LogEntry
    slot: _Slot
    before: str
    word: str
    after: str


class Templates:
    """A question quotes a whole line with one word blanked out. So it needs no names and no unique id."""

    def __init__(self, log: Log) -> None:
        texts = [text for entry in log.entries for text in _texts_of(entry)]
        self._forwards = sorted(map(folded, texts))
        self._backwards = sorted(text[::-1] for text in self._forwards)
        self._lines, shapes = _mined(text for text in texts if len(text) <= LONGEST_LINE)
        self.count = len(shapes)
        self._word_counts = Counter(word for line in self._lines.values() for word in line.words)
        by_template: defaultdict[int, list[_Line]] = defaultdict(list)
        for line in filter(None, map(self._lines.get, texts)):
            by_template[line.template].append(line)
        self._slots: dict[tuple[int, int], _Slot] = {}
        """Has each position of a template that is worth asking for."""
        for template, shape in shapes.items():
            for at in (at for at, word in enumerate(shape) if word == _VARIES):
                counts = Counter(folded(line.words[at]) for line in by_template[template])
                if is_hard_to_guess(counts):
                    name = " ".join([*shape[:at], BLANK, *shape[at + 1 :]])
                    self._slots[template, at] = _Slot(name, best_guesses(counts))

    def describe(self) -> str:
        asked = len({template for template, _ in self._slots})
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
            if folded(blank.word) in usual(blank.slot.name) or _fitting(blank, entries) != 1:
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

    def _slots_in(self, line: _Line) -> Iterator[tuple[int, _Slot]]:
        return ((at, slot) for at in range(len(line.words)) if (slot := self._slots.get((line.template, at))))

    def _words_at(self, entries: Sequence[LogEntry], name: str) -> Iterator[str]:
        for line in (line for entry in entries for line in self._lines_in(entry)):
            yield from (line.words[at] for at, slot in self._slots_in(line) if slot.name == name)

    def _blanks(self, entry: LogEntry) -> Iterator[_Blank]:
        """Yields the words that are hard to guess, where the rest of the line is like no other in the log."""
        for line in self._lines_in(entry):
            if BLANK in line.text or "\ufffd" in line.text:
                continue
            spans = [found.span() for found in _WORD.finditer(line.text)]
            for at, slot in self._slots_in(line):
                before, word, after = line.text[: spans[at][0]], line.words[at], line.text[spans[at][1] :]
                if folded(word) in slot.best_guesses or _HAS_A_TIME(word) or not is_plain(word, entry):
                    continue
                if self._fits_one_line(folded(before), folded(after)) and not _is_given(word, f"{before} {after}"):
                    yield _Blank(entry, slot, before, word, after)

    def _fits_one_line(self, before: str, after: str) -> bool:
        """Looks among the lines that begin alike or among those that end alike, whichever are fewer."""
        begin, end = _starting_with(self._forwards, before), _starting_with(self._backwards, after[::-1])
        if len(begin) <= len(end):
            fitting = (at for at in begin if self._forwards[at].endswith(after))
        else:
            start = before[::-1]
            fitting = (at for at in end if self._backwards[at].endswith(start))
        return len(list(islice(fitting, 2))) == 1

    def _fact(self, blank: _Blank, answer: str) -> Fact:
        quoted = f"{blank.before}{BLANK}{blank.after}"
        rarest = min(_WORD.findall(f"{blank.before} {blank.after}"), key=self._word_counts.__getitem__, default=quoted)
        # Asked what the blank stands for, granite is right on a sixth of development items, and this way on most.
        question = f"Complete this line of the log by filling in the blank:\n{quoted}"
        return Fact(question, rarest, blank.slot.name, answer)


def _mined(texts: Iterable[str]) -> tuple[dict[str, _Line], dict[int, list[str]]]:
    """Returns each different line with its template's number, and each template's words."""
    from drain3.drain import Drain

    drain = Drain(sim_th=_SIMILARITY, max_clusters=_MOST_TEMPLATES, param_str=_VARIES)
    cluster_of = cache(lambda masked: drain.add_log_message(masked)[0])
    lines, clusters = {}, {}
    for text in dict.fromkeys(texts):
        words = tuple(_WORD.findall(text))
        cluster = cluster_of(" ".join(_NUMBER if _HAS_A_DIGIT(word) else word for word in words))
        lines[text], clusters[cluster.cluster_id] = _Line(text, words, cluster.cluster_id), cluster
    return lines, {
        number: [_VARIES if word == _NUMBER else word for word in cluster.log_template_tokens]
        for number, cluster in clusters.items()
    }


def _texts_of(entry: LogEntry) -> Iterator[str]:
    return filter(None, map(str.strip, entry.said.split("\n")))


def _starting_with(ordered: list[str], start: str) -> range:
    return range(bisect_left(ordered, start), bisect_left(ordered, start + chr(sys.maxunicode)))


def _is_given(word: str, rest: str) -> bool:
    """Short numbers only turn up inside longer ones by chance."""
    return mentions(rest, word) or (len(word) > 2 and folded(word) in folded(rest))


def _fitting(blank: _Blank, entries: Sequence[LogEntry]) -> int:
    """Counts the lines that a reader could take for the quoted one, since they hold its two halves in that order."""
    before, after = folded(blank.before), folded(blank.after)
    texts = (folded(text) for entry in entries for text in _texts_of(entry))
    return sum(before in text and after in text[text.index(before) + len(before) :] for text in texts)
