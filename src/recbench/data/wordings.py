"""Compares texts word by word, and finds those that differ in only a few places, without comparing every pair.

A protocol pins the groups that follow from this, so any change to these rules needs a new version of `records`.
"""

import re
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from zlib import crc32

from recbench.data.outlines import BLANK

_WORD = re.compile(rf"[\w{BLANK}]+(?:[.,]\d+)*")
_VALUE = re.compile(rf"[\d{BLANK}]")
_MOST_PLACES = 3
_WORDS_FOR_ONE_PLACE = 10
_WORDS_FOR_ONE_EDIT = 4
_MOST_EDITS = 1000
_BUCKETS = 2 * _MOST_PLACES + 2
"""Each place removes one word and adds another, so copies have at least two buckets in common."""
_MOST_TRIED = 4


@dataclass
class Wording:
    words: list[int]
    """A hash of each word. It is odd if the word is a value, which has a digit or was blanked."""

    @cached_property
    def buckets(self) -> list[int]:
        """Deals the words that are not values into piles by their hash, and returns a hash of each pile."""
        piles = [array("I", [at]) for at in range(_BUCKETS)]
        for word in self._prose:
            piles[word // 2 % _BUCKETS].append(word)
        return [crc32(pile) for pile in piles]

    def places_changed_in(self, other: "Wording") -> int | None:
        """Returns the number of words that differ, or None if they are too many for a copy.

        Changes that all follow one word, or all precede one, count once. They are one field on many lines of a log.
        """
        from rapidfuzz.distance import Levenshtein

        edits = min(len(self.words) // _WORDS_FOR_ONE_EDIT, _MOST_EDITS)
        if Levenshtein.distance(self.words, other.words, score_cutoff=edits) > edits:
            return None
        padded = [0, *self.words, 0]
        after: Counter[int] = Counter()
        before: Counter[int] = Counter()
        for change in Levenshtein.opcodes(self.words, other.words, score_hint=edits):
            if change.tag != "equal":
                size = max(change.src_end - change.src_start, change.dest_end - change.dest_start)
                for fields, word in (after, padded[change.src_start]), (before, padded[change.src_end + 1]):
                    fields[word] = max(fields[word], size)
        places = max(min(after.total(), before.total()), 1)
        return places if places <= min(len(self.words) // _WORDS_FOR_ONE_PLACE, _MOST_PLACES) else None

    def is_within(self, edits: int, other: "Wording") -> bool:
        """Compares only the words that are not values."""
        from rapidfuzz.distance import Levenshtein

        return Levenshtein.distance(self._prose, other._prose, score_cutoff=edits) <= edits

    @cached_property
    def _prose(self) -> list[int]:
        return [word for word in self.words if not word % 2]


class Wordings:
    """Keeps the words of each text in a temporary file, by the text's name."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts until `close`)
        self._spans: dict[str, tuple[int, int]] = {}
        self._hash = lru_cache(maxsize=50_000)(lambda word: crc32(word.encode()) & ~1 | bool(_VALUE.search(word)))

    def add(self, name: str, text: str) -> None:
        if name not in self._spans:
            words = array("I", map(self._hash, _WORD.findall(text)))
            self._spans[name] = self._file.seek(0, 2), len(words)
            words.tofile(self._file)

    def __getitem__(self, name: str) -> Wording:
        offset, count = self._spans[name]
        self._file.seek(offset)
        words = array("I")
        words.fromfile(self._file, count)
        return Wording(words.tolist())

    def close(self) -> None:
        self._file.close()


class Index:
    """Finds the few entries that share the most buckets with a text."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[int, ...]] = defaultdict(tuple)

    def add(self, entry: int, buckets: Iterable[int]) -> None:
        for bucket in buckets:
            if len(self._entries[bucket]) < _MOST_TRIED:  # a full bucket holds only the words of a template
                self._entries[bucket] += (entry,)

    def nearest(self, buckets: Iterable[int]) -> list[int]:
        """Ranks the entries by their shared buckets, of which a crowded one counts for less."""
        votes: dict[int, float] = defaultdict(float)
        for bucket in buckets:
            for entry in (entries := self._entries.get(bucket, ())):
                votes[entry] += 1 / len(entries)
        return sorted(votes, key=votes.__getitem__, reverse=True)[:_MOST_TRIED]
