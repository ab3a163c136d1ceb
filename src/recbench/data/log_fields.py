"""Asks for a named field of a log's record, which another field identifies."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from recbench.core.errors import UsageError, nearest
from recbench.core.item import NOT_FOUND
from recbench.data.readers.log_lines import colourless
from recbench.data.readers.logs import Log, LogEntry
from recbench.data.readers.table import fold
from recbench.scorers.text import mentions

_LONGEST_VALUE = 60
_NO_VALUE = {"-", "null", "none", "nil", "n/a", "na", "nan", "not_found", "not found"}
_NAMED_LIKE_AN_ID = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|key))$|[a-z](?:ID|Id)$")
_FEWEST_VALUES = 5


class Fact(NamedTuple):
    question: str
    key: str
    """The value by which the question names its record."""
    field: str
    answer: str


class NothingToAsk(UsageError):
    def __init__(self, path: Path, log: Log, reason: str, fix: str) -> None:
        self.reason = reason
        super().__init__(f"{path}, read as {log.frame.format}, has nothing to ask: {reason}.", fix)


def folded(value: str) -> str:
    """Gives one form to values that a checker cannot tell apart."""
    return " ".join(value.casefold().split())


def plain_value(entry: LogEntry, name: str) -> str | None:
    value = entry.fields.get(name, "")
    return value if is_plain(value, entry) else None


def is_plain(value: str, entry: LogEntry) -> bool:
    """True if the value is short and undamaged, and can be copied from the record's text as it stands."""
    is_short = len(value) <= _LONGEST_VALUE and "\n" not in value
    is_bare = value == value.strip(" ,;") and any(map(str.isalnum, value))
    return is_short and is_bare and folded(value) not in _NO_VALUE and "\ufffd" not in value and value in entry.text


def gives_away(key: str, answer: str) -> bool:
    """True if the answer is a part of the key, or little more than the key. Short numbers only overlap by chance."""
    key, answer = folded(key), folded(answer)
    shorter, longer = sorted((key, answer), key=len)
    return shorter in longer and (len(shorter) > 2 or shorter in re.findall(r"\d+|[^\W\d]+", longer))


class Fields:
    def __init__(self, path: Path, log: Log, key: str | None, asked: Sequence[str]) -> None:
        """`key` and `asked` are the user's choices, if any."""
        self._path, self._log = path, log
        self._values: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for entry in log.entries:
            for name in entry.fields:
                counts = self._values[name]
                if value := plain_value(entry, name):
                    counts[folded(value)] += 1
        if len(self._values) < 2:
            reason = "its records have fewer than two fields that can be named"
            raise NothingToAsk(path, log, reason, "Leave out family.id_field and family.fields.")
        self.key = self._find(key, "id_field") if key else self._best_key()
        self.asked = list(dict.fromkeys(self._find(name, "fields") for name in asked)) or self._hard_to_guess()
        if self.key in self.asked:
            raise UsageError(
                f"{self.key} identifies the records, and is in family.fields too.", "Set another family.id_field."
            )
        self._best_guesses = {name: best_guesses(self._values[name]) for name in self.asked}
        self._question_names = {name: self._short_name(name) for name in (self.key, *self.asked)}

    def describe(self) -> str:
        return f"Identified by: {self.key} (family.id_field). Asked for: {', '.join(self.asked)} (family.fields)."

    def is_asked_about(self, entry: LogEntry) -> bool:
        return self.key in entry.fields

    def facts(self, entries: Sequence[LogEntry], rng: random.Random) -> Iterator[Fact]:
        """Yields what can be asked, in a random order. The first fact's record holds none of the later answers.

        A fact's key names one record of the document. Its answer is not the commonest value there, or in the whole log.
        """
        key_counts = Counter(folded(entry.fields[self.key]) for entry in entries if self.key in entry.fields)
        unread = [(each, text) for each in entries if (text := each.trace if self.key in each.fields else each.text)]
        usual = {
            name: commonest(Counter(folded(entry.fields[name]) for entry in entries if entry.fields.get(name)))
            for name in self.asked
        }
        pairs = list(product(entries, self.asked))
        rng.shuffle(pairs)
        first = None
        for entry, name in pairs:
            key, answer = plain_value(entry, self.key), plain_value(entry, name)
            if not key or not answer or key_counts[folded(key)] > 1 or gives_away(key, answer):
                continue
            if folded(answer) in usual[name] or folded(answer) in self._best_guesses[name]:
                continue
            if mentions(colourless("\n".join(text for other, text in unread if other is not entry)), key):
                continue
            if first is None or folded(answer) != folded(first.fields.get(name, "")):
                first = first or entry
                yield self._fact(key, name, answer)

    def can_be_missed(self, entry: LogEntry) -> bool:
        return plain_value(entry, self.key) is not None

    def absent(self, other: LogEntry, entries: Sequence[LogEntry], rng: random.Random) -> Fact | None:
        """Asks about a record of another document, unless `entries` mention it."""
        key = other.fields[self.key]
        if mentions(colourless(self._log.text_of(entries)), key):
            return None
        return self._fact(key, rng.choice(self.asked), NOT_FOUND)

    def values(self, entries: Sequence[LogEntry], field: str) -> list[str]:
        return list(dict.fromkeys(value for entry in entries if (value := plain_value(entry, field))))

    def _fact(self, key: str, field: str, answer: str) -> Fact:
        names = self._question_names
        return Fact(f"What is the {names[field]} of the record whose {names[self.key]} is {key}?", key, field, answer)

    def _short_name(self, name: str) -> str:
        """Names a nested JSON field by its own key, unless its record has that key twice."""
        leaf = _leaf(name)
        is_only_one = sum(_leaf(other) == leaf for other in self._values) == 1
        having = (entry for entry in self._log.entries if name in entry.fields)
        return leaf if is_only_one and all(entry.text.count(f'"{leaf}"') == 1 for entry in having) else name

    def _find(self, wanted: str, setting: str) -> str:
        found = [name for name in self._values if fold(name) == fold(wanted)]
        found = found or [name for name in self._values if fold(_leaf(name)) == fold(wanted)]
        if len(found) != 1:
            problem = "names more than one field" if found else "is not a field"
            listed = f"Its fields are {', '.join((found or list(self._values))[:40])}."
            raise UsageError(
                f"In family.{setting}, {wanted} {problem} of {self._path}.",
                listed if found else nearest(wanted, self._values) or listed,
            )
        if not self._values[found[0]]:
            raise UsageError(
                f"The field {found[0]} of {self._path} has no value of up to {_LONGEST_VALUE} characters on one line.",
                f"Choose another for family.{setting}.",
            )
        return found[0]

    def _best_key(self) -> str:
        """Among the fields with nearly the most distinct values, prefers an id, and then anything but a number."""
        most = max(map(len, self._values.values()))
        candidates = [name for name, counts in self._values.items() if len(counts) >= 0.8 * most]
        return min(candidates, key=lambda name: (not _NAMED_LIKE_AN_ID.search(name), self._holds_numbers(name)))

    def _holds_numbers(self, name: str) -> bool:
        return all(re.fullmatch(r"[-+]?[\d.,]+", value) for value in self._values[name])

    def _hard_to_guess(self) -> list[str]:
        found = [name for name in self._values if name != self.key and self._varies(name) and not self._repeats(name)]
        if not found:
            raise NothingToAsk(
                self._path,
                self._log,
                f"apart from {self.key}, each of its fields is rare, long, a part of that one, or has so few values "
                "that it can be guessed",
                "Give a longer file, or choose among them with family.id_field and family.fields. "
                f"Its fields are {', '.join(list(self._values)[:40])}.",
            )
        return found

    def _varies(self, name: str) -> bool:
        counts = self._values[name]
        return is_hard_to_guess(counts) and counts.total() >= len(self._log.entries) / 5

    def _repeats(self, name: str) -> bool:
        """Returns whether the field mostly repeats the key."""
        pairs = [(plain_value(entry, self.key), plain_value(entry, name)) for entry in self._log.entries[:1000]]
        given_away = [gives_away(key, value) for key, value in pairs if key and value]
        return 2 * sum(given_away) > len(given_away)


def is_hard_to_guess(counts: Counter[str]) -> bool:
    """The commonest value is never asked for, so the next one must not be a good guess either."""
    if len(counts) < _FEWEST_VALUES:
        return False
    (_, first), (_, second) = counts.most_common(2)
    return second <= (counts.total() - first) / 3


def best_guesses(counts: Counter[str]) -> set[str]:
    """Where all values are equally frequent, none is a better guess."""
    usual = commonest(counts)
    return usual if len(usual) < len(counts) else set()


def commonest(counts: Counter[str]) -> set[str]:
    """Returns the most frequent values, or none if there are several values and none repeats."""
    most = max(counts.values(), default=0)
    return {value for value, count in counts.items() if count == most and (most > 1 or len(counts) == 1)}


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]
