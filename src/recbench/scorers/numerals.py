"""Finds the numbers in a text, however they are written, as exact fractions."""

import re
import unicodedata
from fractions import Fraction

from recbench.scorers.statements import Mention
from recbench.scorers.text import BOX_CLOSE, BOX_OPEN

_SCALE_NAMES = {
    12: "dozen",
    100: "hundred",
    10**3: "thousand thousands tausend k 千",
    10**4: "万 萬 만",
    10**5: "lakh",
    10**6: "million millions millionen millón millones milioni milhões mio mn m",
    10**7: "crore",
    10**8: "亿 億",
    10**9: "billion billions milliard milliards milliarde milliarden miliardi mrd bn b",
    10**12: "trillion",
}
SCALES = {name: factor for factor, names in _SCALE_NAMES.items() for name in names.split()}
_MAX_CHARACTERS = 200
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SEPARATORS = str.maketrans("．٫٬⁄", "..,/")
CURRENCY = r"(?:[$£¥¢\u20a0-\u20bf]|(?:US|[AC])\$|(?:USD|EUR|GBP|CHF|INR|Rs\.?) ?)"
_DIGITS = "|".join(
    [
        r"(?P<english>[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?!\d|,\d)(?:\.\d+)?)",  # 1,234.5 and 1,23,456
        r"(?P<german>[1-9]\d{0,2}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2,}))",  # 1.234,5 and 1.234.567
        r"[1-9]\d{0,2}(?:[ ']\d{3})+(?!\d|/\d)(?:[.,]\d+)?",  # 4 750 and 12'500
        r"(?<!\d,)\d+,\d+(?!\d|[.,]\d)",  # 3,5 but not 1,2,3
        r"\d+(?:\.\d+)?|(?<![\w.])\.\d+",
    ]
)
_POWER = r"\^[{(]?(?P<%s>-?\d{1,3})(?![\d.]\d)[})]?"
_SCALE_WORDS = "|".join(word for word in SCALES if len(word) > 1)
_NUMBER = re.compile(
    r"(?<![A-Za-z\d])(?<!\d\.)(?<![A-Za-z\d]_)"  # no part of K4, 1.2.3 or x_1
    rf"(?P<sign>(?<![)%}}])-|(?<=[{BOX_OPEN}=])- |(?<== )- |(?i:minus|negative) |[负負])?"
    rf"(?P<currency>{CURRENCY}{{1,2}} ?)?(?P<late_sign>-)?"
    r"(?:(?:(?P<whole>\d+)(?: and | ?(?=\{)| ))?"  # the 3 of 3 1/2
    r"(?P<fraction>\{-?[\d.,]+\}/\{-?[\d.,]+\}|\d+ ?/ ?\d+(?![\d/]|[.,]\d))"  # in braces, it was LaTeX
    rf"|(?P<digits>{_DIGITS})(?!\d|\.\d)"
    rf"(?:[eE](?P<exponent>[-+]?\d{{1,3}})(?!\d)| ?[×x*·⋅] ?10{_POWER % 'tens'}|{_POWER % 'power'})?)"
    rf"(?P<scales>(?:[ *{BOX_CLOSE}-]*(?i:{_SCALE_WORDS})\b)+|[kKMB]\b|[千万萬만亿億]+"
    r"|(?(currency)[mb]\b|(?!)))?"  # $4m is millions, and 4m is metres
)
_OPERATOR = r"(?:[+×÷·⋅±]|(?<!\*)\*(?!\*)|\b(?:plus|minus|times|divided by|multiplied by)\b)"
_OPENING, _CLOSING = r"[\s({$*]*", r"[\s)}%]*"
_OPERAND_BEFORE = re.compile(
    rf"(?:\d(?: ?[A-Za-z]+){{0,2}}|[)}}%π]|\b[a-z]){_CLOSING}"  # "5 pens", ")" or "x" ...
    rf"(?:[+×÷·⋅^±]|\*(?= |$)|plus|minus|times|(?:divided|multiplied) by){_OPENING}$"  # ... and an operator
    rf"|(?:[\d)}}%]|\b[a-z]) *(?:/|[-x](?= )|-$){_OPENING}$"  # after a word, these are punctuation
    r"|\d[x:万萬亿億]$|\b1 in $|\}\{$"  # 2x3, 2:3, 1万2, 1 in 6, or the second argument of a macro
    rf"|(?:[√∛±]|\b(?:log(?:_\S+)?|ln|sqrt|sin|cos|tan|square root of)){_OPENING}$"
)
_OPERAND_AFTER = re.compile(
    rf"(?: ?[A-Za-z]+){{0,2}}{_CLOSING}{_OPERATOR}{_OPENING}[-\d√π]"  # 5 pens + 2
    rf"|{_CLOSING}(?:[-/x]{_OPENING}[\d√π]|[-+] *[a-z]\b|[√π]|\^(?!\W*(?:st|nd|rd|th))|/\{{)"  # 5 - 2, 5 + x, 5π
    rf"|:\d|\.\d*\^|[!inxyz]{BOX_CLOSE}"  # 2:3, a recurring decimal, or 5! and 3x in a box
)
_NOT_A_VALUE = re.compile(r"(?:[A-Za-z}.] ?\^[{(]?|[A-Za-z]_\{|(?i:\bstep) )$")  # m^2, x_{1}, Step 3
_BELOW_ZERO = re.compile(r" ?(?:degrees|°[CF]?)? ?below zero")
_ENUMERATOR = re.compile(r"^[ #*]*(\d{1,2})[.)] +\S", re.MULTILINE)


def with_ascii_numbers(text: str) -> str:
    """Writes digits of any script as 0 to 9, `½` as `1/2` and `²` as `^2`."""
    if text.isascii():
        return text
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda found: "^" + found[0].translate(_SUPERSCRIPTS), text)
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    text = re.sub("[¼-¾⅐-⅞]", lambda found: unicodedata.normalize("NFKC", found[0]), text)
    text = re.sub(r"\d", lambda found: str(unicodedata.decimal(found[0])), text)
    return re.sub(r"(?<=\d)，(?=\d{3}(?!\d))", ",", text.translate(_SEPARATORS))


def find_numbers(text: str, unscaled: frozenset[str] = frozenset()) -> list[Mention]:
    """Takes a text from `with_ascii_numbers`. A scale word in `unscaled` counts as a unit."""
    enumerators = {found.start(1) for found in _ENUMERATOR.finditer(text)}
    mentions = []
    for found in _NUMBER.finditer(text):
        before, after = text[max(found.start() - 40, 0) : found.start()], text[found.end() : found.end() + 40]
        before, after = before.rpartition("\n")[2], after.partition("\n")[0]
        if _NOT_A_VALUE.search(before) or (len(enumerators) > 1 and found.start() in enumerators):
            continue
        is_subtracted = found["sign"] and re.search(r"[\d)] *$", before)
        is_operand = is_subtracted or _OPERAND_BEFORE.search(before) or _OPERAND_AFTER.match(after)
        mentions.append(Mention(*found.span(), None if is_operand else _value(found, unscaled)))
    return mentions


def _value(found: re.Match[str], unscaled: frozenset[str]) -> Fraction | None:
    if len(found[0]) > _MAX_CHARACTERS:
        return None
    try:
        value = _fraction(found) if found["fraction"] else _decimal(found)
    except (ValueError, ZeroDivisionError):
        return None
    for word in re.findall(r"[a-zóõ]+|\w", (found["scales"] or "").lower()):
        value *= 1 if word in unscaled else SCALES.get(word, 1)
    is_below_zero = _BELOW_ZERO.match(found.string, found.end())
    return -value if found["sign"] or found["late_sign"] or is_below_zero else value


def _fraction(found: re.Match[str]) -> Fraction:
    above, below = (Fraction(part.strip("{}").replace(",", "")) for part in found["fraction"].split("/"))
    return int(found["whole"] or 0) + above / below


def _decimal(found: re.Match[str]) -> Fraction:
    thousands = "," if found["english"] else "." if found["german"] else " '"
    value = Fraction(re.sub(f"[{thousands}]", "", found["digits"]).replace(",", "."))
    if found["power"]:
        return value ** int(found["power"])
    return value * Fraction(10) ** int(found["exponent"] or found["tens"] or 0)
