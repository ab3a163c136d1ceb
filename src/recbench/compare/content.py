"""What a file says about an item itself, and whether two files mean the same item."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

WORDING = "wording of the question"
_IDENTIFYING = {"question", "input", "inspect_input", "doc", "doc_fields", "item_sha256"}


@dataclass(frozen=True)
class Content:
    exact: dict[str, int]
    """A hash of each part that must be equal wherever two files both have it."""
    targets: frozenset[str]
    """The ways to write the right answer."""
    question: str
    """Files of different kinds wrap a question differently, so one need only contain the other."""

    @cached_property
    def words(self) -> str:
        """With a space around each, so that `1+1` is not found in `11+1`."""
        words = re.findall(r"\w+|\S", self.question.casefold())
        return f" {' '.join(words)} "


def content_of(question: str, targets: Iterable[object], /, **exact: object) -> Content:
    hashes = {name: hash(str(value).strip()) for name, value in exact.items() if value not in (None, "")}
    spellings = frozenset(str(each).strip() for each in targets if each is not None)
    return Content(hashes, spellings - {""}, question.strip())


def differences(a: Content, b: Content) -> list[str]:
    """The parts that both have, and that do not agree."""
    parts = [name for name in sorted(a.exact.keys() & b.exact.keys()) if a.exact[name] != b.exact[name]]
    if a.targets and b.targets and a.targets.isdisjoint(b.targets):
        parts.append("target")
    if a.question and b.question and not _identifying(a, b) and a.words not in b.words and b.words not in a.words:
        parts.append(WORDING)
    return parts


def shared_question(a: Content, b: Content) -> object:
    """For two that do not differ, a value that stands for the question that both state. None if one does not."""
    if names := _identifying(a, b):
        return tuple(a.exact[name] for name in names)
    return min(a.question, b.question, key=len) or None


def _identifying(a: Content, b: Content) -> list[str]:
    return sorted(_IDENTIFYING & a.exact.keys() & b.exact.keys())
