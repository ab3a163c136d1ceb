"""Tells the user how the files were read and their answers counted."""

from collections.abc import Callable, Iterator, Sequence
from unicodedata import normalize

from recbench.compare.groups import Pair, count_groups
from recbench.compare.items import Item, group_field
from recbench.compare.options import Options
from recbench.compare.results import ResultSet, named


def option_notes(a: ResultSet, b: ResultSet, score_a: str, score_b: str, options: Options) -> Iterator[str]:
    if options.filter is not None and "lm-eval" not in (a.kind, b.kind):
        yield "--filter has no effect, since neither side is an lm-eval samples file."
    for side, score in ((a, score_a), (b, score_b)):
        if options.score is not None and options.score not in (score, *score.split(".", 1)):
            yield f"{side.name} has no score named {options.score}, so its score named {score} is used."


def answer_notes(name: str, items: dict[str, Item], options: Options) -> Iterator[str]:
    """`items` are those of one side that have a partner."""
    fewest, most = min(item.asked for item in items.values()), max(item.asked for item in items.values())
    if most > 1:
        count = most if fewest == most else f"{fewest} to {most}"
        yield f"{name} has {count} epochs or repeats of each item, which are averaged within the item."
    treatment = "left out" if options.errors == "drop" else "counted as 0 unless you give --errors drop"
    yield from _listing(f"Errored in {name}, so {treatment}", items, lambda item: item.errored - item.credited)
    yield from _listing(f"Errored in {name}, and counted with their logged score", items, lambda item: item.credited)
    yield from _listing(f"Not scored in {name}, so left out", items, lambda item: item.unscored)


def group_notes(a: ResultSet, b: ResultSet, pairs: Sequence[Pair], groups: int, options: Options) -> Iterator[str]:
    if options.independent:
        yield "The items are taken as independent. Where they share documents, the result is for those documents only."
    sides = list(zip(*pairs, strict=True))
    counts = [count_groups(items) for items in sides]
    for side, items, count in zip((a, b), sides, counts, strict=True):
        if count < len(pairs):
            yield f"Items are grouped by the field {group_field(side, options)} of {side.name}."
        if alike := _alike_groups(items):
            yield f"These groups of {side.name} differ only in case or spacing, and count apart: {named(alike)}."
    if groups < max(counts) < len(pairs) or groups < min(counts):
        yield "The two sides group the items differently. Items that either side puts together are one group."
    if groups == 1 < len(pairs):
        yield "One group can show no difference. If its items are independent questions, give --independent."


def _alike_groups(items: Sequence[Item]) -> list[str]:
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(item.group for item in items):
        spellings.setdefault(" ".join(normalize("NFKC", name).casefold().split()), []).append(name)
    return [repr(name[:40]) for names in spellings.values() if len(names) > 1 for name in names]


def _listing(heading: str, items: dict[str, Item], count: Callable[[Item], int]) -> Iterator[str]:
    """Names the items that have answers of one kind, if there are any."""
    found = {key: item for key, item in items.items() if count(item)}
    if found:
        ids = (key if item.asked == 1 else f"{key} ({count(item)} of {item.asked})" for key, item in found.items())
        yield f"{heading} ({sum(map(count, found.values()))}): {named(ids)}"
