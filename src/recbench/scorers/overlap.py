"""Checkers that compare the words of the reply with those of the answer."""

import re
import string
from collections import Counter
from difflib import SequenceMatcher

import regex

from recbench.core.item import Score
from recbench.scorers import WRONG
from recbench.scorers.literal import exact, folded
from recbench.scorers.numerals import with_ascii_numbers
from recbench.scorers.readings import MINUS, UNSPACED, with_minus_signs
from recbench.scorers.text import without_reasoning

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = {"a", "an", "the"}
_WORDS_OF_A_SENTENCE = 20
_CHARACTER = regex.compile(rf"({UNSPACED}\p{{M}}*)", regex.VERSION1)
_THOUSANDS = re.compile(
    r"(?<![\d.,])[1-9]\d{0,2}(?:(?:,\d\d)*(?:[,']\d{3})+(?!,?\d)|(?:\.\d{3})+(?=,\d)|(?:\.\d{3}){2,})"
)
_MARK = regex.compile(
    rf"(?P<sign>(?<![\p{{L}}\p{{N}}\p{{M}})-]){MINUS})|(?P<point>(?<=\d)[.,](?=\d))|(?P<fraction>(?<![\w.])\.(?=\d))"
    r"|(?P<dash>(?<=\d%?)—(?=\d)|(?<=\d)/(?=\d\d?/\d)|(?<=\d/\d\d?)/(?=\d))|(?<=\d%?)[-/:^](?=\d)(*SKIP)(*FAIL)"
    r'|(?P<space>[,"\u200b[\p{P}--\p{ASCII}]])|[[:punct:]&&\p{ASCII}]|\p{Cf}',
    regex.VERSION1,
)
_IN_PLACE_OF = {"sign": "-", "point": ".", "fraction": "0.", "dash": "-", "space": " ", None: ""}
"""A mark within a number stays, and a date gets hyphens. Any other ASCII mark inside a word is dropped, as in SQuAD."""


def squad(reply: str, expected: str) -> Score:
    """Computes SQuAD's exact match (Rajpurkar et al., 2016)."""
    right = _squad_tokens(without_reasoning(reply)) == _squad_tokens(expected)
    return Score(right, right)


def squad_f1(reply: str, expected: str) -> Score:
    """Computes SQuAD's token F1."""
    said, truth = _squad_tokens(without_reasoning(reply)), _squad_tokens(expected)
    return _f1(said, truth, (Counter(said) & Counter(truth)).total())


def f1(reply: str, expected: str) -> Score:
    said, truth = _words(reply, expected)
    if not truth:  # the answer is punctuation
        return exact(reply, expected)
    return _f1(said, truth, _shared(said, truth))


def short_answer(reply: str, expected: str) -> Score:
    """Takes a phrase or a sentence that has three quarters of the answer's words, and all of its numbers.

    Only the reply's opening counts, so a copied passage passes only if it begins with the answer or near it.
    """
    said, truth = _words(reply, expected)
    if not truth:
        return exact(reply, expected)
    opening = said[: len(truth) + _WORDS_OF_A_SENTENCE]
    has_its_numbers = all(word in opening for word in truth if re.search(r"\d", word))
    return Score(has_its_numbers and _shared(opening, truth) >= 0.75 * len(truth), said == truth)


def _words(reply: str, expected: str) -> tuple[list[str], list[str]]:
    """Articles count only where the answer has nothing else."""
    said, truth = _tokens(reply), _tokens(expected)
    if _ARTICLES.issuperset(truth):
        return said, truth
    return [each for each in said if each not in _ARTICLES], [each for each in truth if each not in _ARTICLES]


def _shared(said: list[str], truth: list[str]) -> int:
    """Counts words in any order, and the characters of scripts without spaces in their own order.

    In any order, 二十 (20) would be 十二 (12).
    """
    own, wanted = (list(filter(_CHARACTER.match, tokens)) for tokens in (said, truth))
    in_order = sum(block.size for block in SequenceMatcher(None, own, wanted, autojunk=False).get_matching_blocks())
    return in_order + ((Counter(said) - Counter(own)) & Counter(truth)).total()


def _f1(said: list[str], truth: list[str], shared: int) -> Score:
    if said == truth:
        return Score(1.0, True)
    return Score(2 * shared / (len(said) + len(truth)), False) if shared else WRONG


def _squad_tokens(text: str) -> list[str]:
    return re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _tokens(text: str) -> list[str]:
    text = folded(with_minus_signs(with_ascii_numbers(text)))
    text = _THOUSANDS.sub(lambda found: re.sub(r"\D", "", found[0]), text)
    return str(_CHARACTER.sub(r" \1 ", _MARK.sub(lambda found: _IN_PLACE_OF[found.lastgroup], text))).split()
