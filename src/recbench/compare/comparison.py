"""Reads two sides, pairs them, and gives the figures with an account of what was left out."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from recbench.compare.groups import Pair, grouped
from recbench.compare.items import Item, group_field, items_of
from recbench.compare.notes import answer_notes, group_notes, option_notes
from recbench.compare.options import Options, Side
from recbench.compare.pairs import pair_items
from recbench.compare.results import named
from recbench.compare.scores import choose_score
from recbench.compare.sources import read_results
from recbench.core.errors import UsageError
from recbench.formats.study import Method
from recbench.stats import paired

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Comparison:
    """What `--json` prints. docs/compare.md describes each key."""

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
    groups: int
    item_difference: float
    score_a: str
    score_b: str
    id_offset: int
    errored_a: list[str]
    errored_b: list[str]
    left_out: list[str]
    notes: list[str]


def compare(side_a: Side, side_b: Side, options: Options) -> Comparison:
    a, b = read_results(side_a, options), read_results(side_b, options)
    score_a, score_b = choose_score(a, b, side_a, options.score), choose_score(b, a, side_b, options.score)
    if options.group is not None and group_field(a, options) is None and group_field(b, options) is None:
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
    groups = grouped(pairs)
    by_group = Counter(fmean(map(_difference, group)) for group in groups)
    is_simple = len(groups) == len(pairs) and all(_is_right_or_wrong(item) for pair in pairs for item in pair)
    method = paired.choose_method(options.margin, is_simple=is_simple)
    p = paired.p_value(by_group, method, options.margin)
    low, high = paired.interval(by_group, method, options.margin, CONFIDENCE)
    notes = [
        *a.notes,
        *b.notes,
        *option_notes(a, b, score_a, score_b, options),
        *pairing.notes,
        *answer_notes(a.name, items_a, options),
        *answer_notes(b.name, items_b, options),
        *group_notes(a, b, pairs, len(groups), options),
    ]
    if left_out:
        notes.append(f"Without a score on one side, so left out of both ({len(left_out)}): {named(left_out)}")
    return Comparison(
        a=a.name,
        b=b.name,
        n=len(pairs),
        a_only=sum(_difference(pair) > 0 for pair in pairs),
        b_only=sum(_difference(pair) < 0 for pair in pairs),
        p_exact=p,
        p_adjusted=paired.as_two_sided(p, options.margin),
        difference=paired.mean(by_group),
        low=low,
        high=high,
        unpaired_a=[key for key in pairing.a if key not in items_a],
        unpaired_b=[key for key in pairing.b if key not in items_b],
        method=method,
        margin=options.margin,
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
    """Rounded, since the mean of 0.1 and 0.2 should tie with 0.15."""
    return round(pair[0].score - pair[1].score, 12)


def _is_right_or_wrong(item: Item) -> bool:
    return item.asked == 1 and item.score in (0, 1)
