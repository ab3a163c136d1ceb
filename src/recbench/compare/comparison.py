"""Reads two sides, pairs them, and gives the figures with an account of what was left out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from unicodedata import normalize

from recbench.analysis import paired
from recbench.analysis.betting import Horizon
from recbench.analysis.paired import Leads, Test
from recbench.compare.pairing import Pair, grouped, pair_items
from recbench.compare.readers import read_side
from recbench.compare.sides import Options, SampleSet, ScoredItem, SideOptions, choose_score, items_of, named
from recbench.core.errors import UsageError
from recbench.core.values import sha256_text
from recbench.formats.config import Weigh
from recbench.formats.study import Method

_LEVEL = 0.05


@dataclass(frozen=True)
class PairedResult:
    """`--json` prints this. docs/scoring.md describes its keys."""

    a: str
    b: str
    n: int
    a_only: int
    b_only: int
    p_exact: float
    p_adjusted: float
    difference: float
    low: float
    high: float
    unpaired_a: list[str]
    unpaired_b: list[str]
    method: Method
    margin: float | None
    weigh: Weigh
    groups: int
    item_difference: float
    score_a: str
    score_b: str
    id_offset: int
    errored_a: list[str]
    errored_b: list[str]
    left_out: list[str]
    notes: list[str]


def compare(side_a: SideOptions, side_b: SideOptions, options: Options) -> PairedResult:
    a, b = read_side(side_a, options), read_side(side_b, options)
    score_a, score_b = choose_score(a, b, side_a, options.score), choose_score(b, a, side_b, options.score)
    if options.group is not None and a.group_field(options) is None and b.group_field(options) is None:
        raise UsageError(
            f"Neither side has a field named {options.group}.",
            "Give --group a table's column, a key of Inspect's metadata or lm-eval's doc, or a study's label.",
        )
    pairing = pair_items(items_of(a, score_a, options), items_of(b, score_b, options), options)
    items_a = {key: pairing.a[key] for key in pairing.ids}
    items_b = {key: pairing.b[key] for key in pairing.ids.values()}
    left_out = [key for key, partner in pairing.ids.items() if not (items_a[key].scores and items_b[partner].scores)]
    pairs = [(one, other) for one, other in pairing.pairs if one.scores and other.scores]
    if not pairs:
        raise UsageError(
            f"No item has a score on both sides: {named(left_out)} errored or were not scored.", "Run them again."
        )
    # The stakes follow the order of the groups, which must not be one that a file's sorting chose.
    ids = {item: key for side in (items_a, items_b) for key, item in side.items()}
    groups = sorted(grouped(pairs), key=lambda group: sha256_text(min(ids[item] for pair in group for item in pair)))
    leads, sizes = [fmean(map(_difference, group)) for group in groups], list(map(len, groups))
    of_a = Leads(leads, sizes, Horizon.of(sizes, options.weigh))
    of_b = of_a._replace(values=[-lead for lead in leads])
    is_simple = len(groups) == len(pairs) and all(_is_right_or_wrong(item) for pair in pairs for item in pair)
    test = Test(paired.choose_method(options.margin, is_simple=is_simple), options.margin, _LEVEL)
    p = paired.p_value(of_a, of_b, test)
    low, high = paired.interval(of_a, of_b, test, passes=paired.as_two_sided(p, test.margin) <= _LEVEL)
    notes = [
        *a.notes,
        *b.notes,
        *_option_notes(a, b, score_a, score_b, options),
        *pairing.notes,
        *_answer_notes(a.name, items_a, options),
        *_answer_notes(b.name, items_b, options),
        *_group_notes(a, b, pairs, len(groups), options),
    ]
    if left_out:
        notes.append(f"Without a score on one side, so left out of both ({len(left_out)}): {named(left_out)}")
    return PairedResult(
        a=a.name,
        b=b.name,
        n=len(pairs),
        a_only=sum(_difference(pair) > 0 for pair in pairs),
        b_only=sum(_difference(pair) < 0 for pair in pairs),
        p_exact=p,
        p_adjusted=paired.as_two_sided(p, options.margin),
        difference=of_a.mean(),
        low=low,
        high=high,
        unpaired_a=[key for key in pairing.a if key not in items_a],
        unpaired_b=[key for key in pairing.b if key not in items_b],
        method=test.method,
        margin=options.margin,
        weigh=options.weigh,
        groups=len(groups),
        item_difference=fmean(map(_difference, pairs)),
        score_a=score_a,
        score_b=score_b,
        id_offset=pairing.offset,
        errored_a=[key for key, item in items_a.items() if item.errored],
        errored_b=[key for key, item in items_b.items() if item.errored],
        left_out=left_out,
        notes=list(dict.fromkeys(notes)),
    )


def _difference(pair: Pair) -> float:
    """Rounds the difference, since the mean of 0.1 and 0.2 should tie with 0.15."""
    return round(pair[0].score - pair[1].score, 12)


def _is_right_or_wrong(item: ScoredItem) -> bool:
    return item.asked == 1 and item.score in (0, 1)


def _option_notes(a: SampleSet, b: SampleSet, score_a: str, score_b: str, options: Options) -> Iterator[str]:
    if options.filter is not None and "lm-eval" not in (a.kind, b.kind):
        yield "--filter has no effect, since neither side is an lm-eval samples file."
    for side, score in ((a, score_a), (b, score_b)):
        if options.score is not None and options.score not in (score, *score.split(".", 1)):
            yield f"{side.name} has no score named {options.score}, so its score named {score} is used."


def _answer_notes(name: str, items: dict[str, ScoredItem], options: Options) -> Iterator[str]:
    """`items` are those of one side that have a partner."""
    fewest, most = min(item.asked for item in items.values()), max(item.asked for item in items.values())
    if most > 1:
        count = most if fewest == most else f"{fewest} to {most}"
        yield f"{name} has {count} epochs or repeats of each item, which are averaged within the item."
    treatment = "left out" if options.errors == "drop" else "counted as 0 unless you give --errors drop"
    yield from _listing(f"Errored in {name}, so {treatment}", items, lambda item: item.errored - item.credited)
    yield from _listing(f"Errored in {name}, and counted with their logged score", items, lambda item: item.credited)
    yield from _listing(f"Not scored in {name}, so left out", items, lambda item: item.unscored)


def _group_notes(a: SampleSet, b: SampleSet, pairs: Sequence[Pair], groups: int, options: Options) -> Iterator[str]:
    if options.independent:
        yield "The items are taken as independent. Where they share documents, the result is for those documents only."
    sides = list(zip(*pairs, strict=True))
    counts = [len({item.group or item for item in items}) for items in sides]  # an item without a group is its own
    for side, items, count in zip((a, b), sides, counts, strict=True):
        if count < len(pairs):
            yield f"Items are grouped by the field {side.group_field(options)} of {side.name}."
        if alike := _alike_groups(items):
            yield f"These groups of {side.name} differ only in case or spacing, and count apart: {named(alike)}."
    if groups < max(counts) < len(pairs) or groups < min(counts):
        yield "The two sides group the items differently. Items that either side puts together are one group."
    if groups == 1 < len(pairs):
        yield "One group can show no difference. If its items are independent questions, give --independent."


def _alike_groups(items: Sequence[ScoredItem]) -> list[str]:
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(item.group for item in items):
        spellings.setdefault(" ".join(normalize("NFKC", name).casefold().split()), []).append(name)
    return [repr(name[:40]) for names in spellings.values() if len(names) > 1 for name in names]


def _listing(heading: str, items: dict[str, ScoredItem], count: Callable[[ScoredItem], int]) -> Iterator[str]:
    """Names the items that have answers of one kind, if there are any."""
    found = {key: item for key, item in items.items() if count(item)}
    if found:
        ids = (key if item.asked == 1 else f"{key} ({count(item)} of {item.asked})" for key, item in found.items())
        yield f"{heading} ({sum(map(count, found.values()))}): {named(ids)}"
