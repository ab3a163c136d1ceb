"""The checker `choice`: the letter of an option."""

import re

from recbench.checkers.base import WRONG, Checker, Verdict
from recbench.checkers.reading.answer import stated_name
from recbench.checkers.reading.markup import BOX_CLOSE, BOX_OPEN, plain, visible
from recbench.checkers.reading.statements import Mention

_ALONE = re.compile(r"[\W_]*([A-Za-z])[\W_]*")
_VERBS = r"(?:or|and|is|was|would|seems|because|since|as|but|fits|matches)\b"
_LETTER = re.compile(
    r"(?<![A-Za-z\d°'/&-])(?<![A-Za-z]\.)(?<![A-Za-z\d]_)(?:"
    # "A" and "I" are words too.
    rf"(?![AI] (?!{_VERBS})[a-z\d]|I (?:was|would))[A-Z](?![A-Za-z\d'+#]|[-.][A-Za-z])"
    rf"|(?<=[(\[{BOX_OPEN}])[a-z](?=[)\]{BOX_CLOSE}])|\A[a-z](?=[.)] )"
    r"|(?:(?<=: )|(?<=is )|(?<=ption )|(?<=\*\*))[a-z](?=[.)*]* *(?:\n|\Z))"
    r")|(?<=[A-Z]/)[A-Z]\b"
)
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(ord("Ａ"), ord("Ｚ") + 1)}
_TEXT_OF_AN_OPTION = re.compile(r"[*_]*[.):][*_]* +(?:(?!(?:or|and|not|but|so|is)\b)[^\W\d]+ +)+", re.IGNORECASE)


def choice() -> Checker:
    def check(reply: str, expected: str) -> Verdict:
        text, truth = plain(reply).translate(_FULL_WIDTH), _ALONE.fullmatch(plain(expected))
        if truth is None or stated_name(text, _letters(text)) != truth[1].upper():
            return WRONG
        return Verdict(True, bool(_ALONE.fullmatch(visible(reply))))

    return check


def _letters(text: str) -> list[Mention]:
    if alone := _ALONE.fullmatch(text):
        return [Mention(*alone.span(1), alone[1].upper())]
    letters: list[Mention] = []
    for found in _LETTER.finditer(text):
        # As the C of "B. Vitamin C".
        if not (letters and _TEXT_OF_AN_OPTION.fullmatch(text, letters[-1].end, found.start())):
            letters.append(Mention(*found.span(), found[0].upper()))
    return letters
