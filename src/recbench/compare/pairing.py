"""Pairs the items of two sides by id, checks each pair against what the files say about it, and groups the pairs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from recbench.compare.sides import WORDING, Options, ScoredItem, named
from recbench.core.errors import UsageError

_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")
_OFFSET_FIX = "If B's ids are A's plus N, give --id-offset N."
Pair = tuple[ScoredItem, ScoredItem]


@dataclass(frozen=True)
class Matching:
    a: dict[str, ScoredItem]
    b: dict[str, ScoredItem]
    offset: int
    """This is B's id minus A's."""
    notes: list[str] = field(default_factory=list)

    @cached_property
    def ids(self) -> dict[str, str]:
        """Maps each id of A that has a partner to B's id."""
        if not self.offset:
            return {key: key for key in self.a if key in self.b}
        if not (_are_numbers(self.a) and _are_numbers(self.b)):
            return {}
        shifted = {key: str(int(key) + self.offset) for key in self.a}
        return {key: partner for key, partner in shifted.items() if partner in self.b}

    @cached_property
    def pairs(self) -> list[Pair]:
        return [(self.a[key], self.b[partner]) for key, partner in self.ids.items()]

    def conflicts(self) -> Iterator[tuple[str, str]]:
        """Yields each id of A whose partner seems to be another item, with the part that differs."""
        for key, (a, b) in zip(self.ids, self.pairs, strict=True):
            yield from ((key, part) for part in a.content.differences(b.content))

    @cached_property
    def has_conflicts(self) -> bool:
        return any(self.conflicts())

    def with_note(self, note: str) -> "Matching":
        return replace(self, notes=[*self.notes, note])


def pair_items(a: list[ScoredItem], b: list[ScoredItem], options: Options) -> Matching:
    candidates = [Matching(*each, options.id_offset or 0) for each in product(_by_id(a), _by_id(b))]
    by_id = max(candidates, key=lambda each: len(each.ids))
    if not by_id.ids or by_id.has_conflicts:
        if options.id_offset is None:
            candidates += filter(None, [_shifted_by_one(each) for each in candidates])
        if confirmed := _confirmed_by_content(candidates):
            if confirmed.offset and options.id_offset is None:
                return confirmed.with_note(
                    f"B's ids are A's {'plus' if confirmed.offset > 0 else 'minus'} 1, as the items' questions or "
                    "targets show, and are paired so."
                )
            return confirmed
        by_id = _accept_or_refuse(by_id, options)
    return _checked_for_shift(by_id) if options.id_offset is None else by_id


def _by_id(items: list[ScoredItem]) -> list[dict[str, ScoredItem]]:
    """Indexes the items by their own ids, and also by their other ids if they have some."""
    readings = [{item.id: item for item in items}]
    if any(item.other_id for item in items):
        readings.append({item.other_id or item.id: item for item in items})
    return [reading for reading in readings if len(reading) == len(items)]


def _shifted_by_one(pairing: Matching) -> Matching | None:
    """Pairs the first ids, if one side starts to count one after the other."""
    if not (_are_numbers(pairing.a) and _are_numbers(pairing.b)):
        return None
    offset = min(map(int, pairing.b)) - min(map(int, pairing.a))
    return Matching(pairing.a, pairing.b, offset) if abs(offset) == 1 else None


def _confirmed_by_content(candidates: list[Matching]) -> Matching | None:
    """Returns the pairing that the content bears out, if there is just one."""
    confirmed = [
        each for each in candidates if not each.has_conflicts and (_questions_agree(each) or _targets_agree(each))
    ]
    largest = max(confirmed, key=lambda each: len(each.ids), default=None)
    if largest and all(set(each.pairs) <= set(largest.pairs) for each in confirmed):
        return largest
    return None


def _questions_agree(pairing: Matching) -> bool:
    questions = {a.content.shared_question(b.content) for a, b in pairing.pairs}
    return None not in questions and len(questions) > 1


def _targets_agree(pairing: Matching) -> bool:
    """True if every pair shares its target, and the targets vary. A few of yes and no could agree by chance."""
    targets = {a.content.targets & b.content.targets for a, b in pairing.pairs}
    return all(targets) and len(targets) >= (2 if len(pairing.pairs) >= 20 else 3)


def _accept_or_refuse(pairing: Matching, options: Options) -> Matching:
    """Refuses a pairing that is empty or has conflicts, unless there is a reason to trust it."""
    if not pairing.ids:
        offset = f" at --id-offset {pairing.offset}, which needs whole numbers" if pairing.offset else ""
        raise UsageError(
            f"The two sides share no id{offset}. A starts with {named(list(pairing.a)[:3])}, "
            f"and B with {named(list(pairing.b)[:3])}.",
            f"Run both on the same items. {_OFFSET_FIX}",
        )
    conflicts = list(pairing.conflicts())
    if conflicts == [(key, WORDING) for key in pairing.ids] and _targets_agree(pairing):
        return pairing.with_note("The two sides word every question differently. Their ids and targets agree.")
    cause = f"These ids match, but their content differs: {named(f'{key} ({part})' for key, part in conflicts)}."
    if not options.trust_ids:
        raise UsageError(
            cause,
            f"Run both on the same items. {_OFFSET_FIX} If they are the same items written differently, "
            "give --trust-ids.",
        )
    return pairing.with_note(f"{cause} They are paired because of --trust-ids.")


def _checked_for_shift(pairing: Matching) -> Matching:
    """Ids from 0 and ids from 1 overlap almost wholly, and yet every pair may be wrong."""
    shifted = _shifted_by_one(pairing) if "0" in pairing.a or "0" in pairing.b else None
    if shifted is None or (shifted.has_conflicts and not pairing.has_conflicts):
        return pairing
    a_start, b_start = (0, 1) if shifted.offset > 0 else (1, 0)
    cause = f"A's ids start at {a_start} and B's at {b_start}, and the files do not show which items are the same."
    fix = f"Give --id-offset {shifted.offset} if A's {a_start} is B's {b_start}, or --id-offset 0 to pair equal ids."
    from_zero, from_one = (pairing.a, pairing.b) if shifted.offset > 0 else (pairing.b, pairing.a)
    if _may_be_a_selection(set(map(int, from_one)), set(map(int, from_zero))):
        return pairing.with_note(f"{cause} Equal ids are paired. {fix}")
    raise UsageError(cause, fix)


def _may_be_a_selection(part: set[int], whole: set[int]) -> bool:
    """Returns whether `part` may be some of the ids of `whole`, which start at 0.

    If `part` is 1, 2, 3 and so on without a gap, and ends before `whole` does, it is more likely counted from 1.
    """
    is_shorter_run = len(part) == max(part) < max(whole)
    return max(part) <= max(whole) and not is_shorter_run


def _are_numbers(items: dict[str, ScoredItem]) -> bool:
    return all(_WHOLE_NUMBER.fullmatch(key) for key in items)


def grouped(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """A group is one piece of evidence. Two items are in one group if either side says so."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(pairs)))
    first_member: dict[tuple[int, str], int] = {}
    for index, pair in enumerate(pairs):
        for side, item in enumerate(pair):
            if item.group:
                groups.merge(index, first_member.setdefault((side, item.group), index))
    return [[pairs[index] for index in sorted(members)] for members in groups.subsets()]
