"""How replies are read as text. A study's hashes and causes of misses rely on this, so it never changes."""

import re
import unicodedata

WRAPPERS = "\"'`*“”‘’«»"


def stated(reply: str) -> str:
    """The reply without its reasoning, in one letter case and Unicode form. Open reasoning states nothing."""
    text = reply.rpartition("</think>")[2]
    if "<think>" in text:
        return ""
    text = unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())
    return re.sub("[−‐‑–]", "-", text).replace("’", "'").strip()


def canonical(reply: str) -> str:
    """What `exact` compares: white space, letter case, quoting and a closing full stop do not count."""
    text = " ".join(stated(reply).split())
    start, end = 0, len(text)
    while start < end and text[start] in WRAPPERS + " ":
        start += 1
    while start < end and text[end - 1] in WRAPPERS + " .。":
        end -= 1
    return text[start:end] or text


def mentions(text: str, answer: str) -> bool:
    """Whether `answer` stands in `text` as a whole, not as part of a longer word or number."""
    needle = canonical(answer)
    haystack = " ".join(stated(text.replace("think>", "think")).replace("\\n", " ").split())
    at = haystack.find(needle) if needle else -1
    while at >= 0:
        around = haystack[max(at - 1, 0) : at] + haystack[at + len(needle) : at + len(needle) + 1]
        if not any(character.isascii() and character.isalnum() for character in around):
            return True
        at = haystack.find(needle, at + 1)
    return False
