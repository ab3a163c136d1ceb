"""How many held-out items a pick's test should take."""

import math
import re
from itertools import islice

from recbench.core.item import Phase, Split
from recbench.engine.ledger import Ledger
from recbench.engine.prospects import Prospect
from recbench.engine.run import Plan
from recbench.engine.standing import standing
from recbench.families.base import MAX_ITEMS, Family
from recbench.families.documents import Documents
from recbench.families.listed import Listed
from recbench.formats.protocol import Pairing, Protocol
from recbench.report.pick import Pick
from recbench.stats.sizing import USUAL_AGAINST, USUAL_POWER, Rates, Test, groups_needed, power_of

LOW_CHANCE = 0.75
_MOST_GROUPS = 2000


def rates_with(lead: float) -> Rates:
    """The side that is behind still wins a few groups."""
    against = min(USUAL_AGAINST, (1 - abs(lead)) / 2)
    return Rates(against + max(lead, 0.0), against + max(-lead, 0.0))


def chance_of_a_claim(prospect: Prospect, lead: float) -> float:
    """If the pick truly leads by this much. It is an estimate, so it is never certain."""
    return min(power_of(prospect.groups, rates_with(lead), prospect.test), 0.99)


def choice_of(label: str) -> str:
    """`lookup` for `lookup(tokens=500)`."""
    return re.split(r"[(#]", label)[0]


def holdout_sizes(plan: Plan, protocol: Protocol, pick: Pick) -> dict[str, int | None]:
    """The `family.n` of each choice of family in `plan`, the narrowed sweep. None takes all that a file has."""
    test = Test("betting", pick.margin, _next_threshold(plan, protocol, pick))
    needed = groups_needed(rates_with(0.0 if pick.margin else pick.match.lead), test, USUAL_POWER) or _MOST_GROUPS
    variants: dict[str, list[Family]] = {}
    for label, family in plan.design.families.items():
        variants.setdefault(choice_of(label), []).append(family)
    groups = math.ceil(min(needed, _MOST_GROUPS) / len(variants))
    sizes = {}
    for choice, families in variants.items():
        own = [_size(family, groups, protocol.seeds) for family in families]
        sizes[choice] = min(filter(None, own), default=None)  # they share the key, and none may run short
    return sizes


def _next_threshold(plan: Plan, protocol: Protocol, pick: Pick) -> float:
    """Each earlier holdout of the same two sides halves it."""
    arm, rival = pick.match.arm, pick.match.rival
    as_holdout = protocol.model_copy(update={"phase": Phase.HOLDOUT})
    pairing = Pairing(a=arm.name, b=rival.name, a_cells=arm.cells, b_cells=rival.cells)
    return standing(as_holdout, pairing, Ledger(plan.config.paths.protocols).entries_for(as_holdout)).threshold


def _size(family: Family, groups: int, seeds: list[int]) -> int | None:
    """Of as many as `groups` groups, if the family has them."""
    if isinstance(family, Documents):
        documents = family.model_copy(update={"n": min(groups * family.questions, MAX_ITEMS)}).source(Phase.HOLDOUT)
        return sum(len(document["questions"]) for document in islice(documents or (), groups))
    if isinstance(family, Listed):  # its first rows may be unlike the rest
        return None
    wanted = math.ceil(groups / len(seeds))
    larger = family.model_copy(update={"n": wanted})
    source = list(larger.source(Phase.HOLDOUT) or ())
    return min(sum(1 for _ in islice(larger.items(Split.HOLDOUT, seed, source), wanted)) for seed in seeds)
