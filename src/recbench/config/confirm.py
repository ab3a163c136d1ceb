"""Puts together the overrides that test a pick on the holdout, and has the engine say what they would do."""

import math
from itertools import islice
from typing import NamedTuple

from recbench.analysis.ledger import Ledger, standing
from recbench.analysis.paired import Test
from recbench.analysis.pick import Pick
from recbench.analysis.prospects import Prospect
from recbench.analysis.sizing import USUAL_AGAINST, USUAL_POWER, Rates, groups_needed, power_of
from recbench.config.arguments import Argument, quoted
from recbench.config.narrowing import Arguments, Narrowing, without_needless_quotes
from recbench.config.sweep import Sweep
from recbench.core.errors import UsageError
from recbench.core.item import Phase, Split
from recbench.data.base import MAX_ITEMS, Family
from recbench.data.listed import Documents, Listed
from recbench.engine.pairing import COMPARED_AXES
from recbench.engine.preview import Preview, preview
from recbench.engine.run import Plan
from recbench.formats.protocol import Cell, Pairing, Protocol, preset_of

LOW_CHANCE = 0.75
_MOST_GROUPS = 2000
_REPLACED = r"phase|comparisons|policy\.(margin|stop_early)|regression|family(\.[\w-]+)?\.(n|sample)"
_FRESH_SEEDS_TO_TRY = 10


class Holdout(NamedTuple):
    arguments: list[Argument]
    preview: Preview
    """The preview has exactly one comparison."""


def holdout_for(sweep: Sweep, plan: Plan, protocol: Protocol, pick: Pick) -> Holdout:
    """Takes the sweep, plan and protocol of a development study. No model sees an item, and nothing is written."""
    arguments, in_the_files = Arguments(sweep), sweep.grid.master
    arguments.leave_out(_REPLACED)
    if in_the_files.get("comparisons"):
        arguments.set("comparisons", "[]")
    if in_the_files.get("policy", {}).get("margin"):
        arguments.set("policy.margin", "null")
    if in_the_files.get("policy", {}).get("stop_early"):
        arguments.set("policy.stop_early", "false")
    if "regression" in in_the_files:
        arguments.delete_from_the_files("regression")
    narrowing = Narrowing(sweep, plan.design, pick)
    narrowing.apply(arguments)
    narrowed = _set_sizes(arguments, _holdout_sizes(arguments.plan(), protocol, pick))
    arguments.set("phase", "holdout")
    _declare_the_test(arguments, narrowed, *narrowing.cells_in(narrowed.design), pick.margin)
    if plan.launch is None:  # jobs of a launcher cannot stop early
        # A person may have to check a judge, and labels have little power on the rows that an early stop leaves.
        arguments.set("policy.stop_early", "false" if narrowed.design.judge else "true")
    found = _with_unused_items(arguments, protocol)
    if len(found.prospects) != 1:
        raise UsageError(f"The narrowed sweep would make {len(found.prospects)} comparisons.")
    return _with_the_test_that_fits(arguments, found, pick)


def _set_sizes(arguments: Arguments, sizes: dict[str, int | None]) -> Plan:
    """A config file may have a size for all families or for one, which an override must replace."""
    if len(set(sizes.values())) == 1 and (n := next(iter(sizes.values()))):
        arguments.set("family.n", str(n))
    plan = arguments.plan()
    for label, family in plan.design.families.items():
        choice = preset_of(label)
        if family.n != sizes[choice]:
            arguments.set(f"family.{choice}.n", str(sizes[choice] or "null"))
        if getattr(family, "sample", None):
            arguments.set(f"family.{choice}.sample", "null")
    return plan


def _declare_the_test(arguments: Arguments, narrowed: Plan, own: Cell, rival: Cell, margin: float | None) -> None:
    """Adds the shortest overrides that give this one comparison."""
    design = narrowed.design
    apart = [axis for axis in COMPARED_AXES if getattr(own, axis) != getattr(rival, axis)]
    arms = {(cell.system, cell.model, cell.prompt, cell.budget) for cell in design.cells}
    is_the_only_pair = len(arms) == 2 and len(apart) == 1 and len(design.families) == 1
    references = [label for label, system in design.systems.items() if system.is_reference]
    if is_the_only_pair and margin is None:
        return
    is_listed_first = apart in (["model"], ["prompt"]) and design.cells[0].name == rival.name
    if is_the_only_pair and (is_listed_first or (apart == ["system"] and references == [rival.system])):
        arguments.set("policy.margin", f"{margin:g}")
        return
    fields = [f"a:{_side(own, apart)}", f"b:{_side(rival, apart)}"]
    if margin is not None:
        fields.append(f"margin:{margin:g}")
    if len(design.families) > 1:
        fields.append("pool_families:true")
    arguments.set("comparisons", "[{" + ",".join(fields) + "}]")


def _side(cell: Cell, axes: list[str]) -> str:
    return "{" + ",".join(f"{axis}:{without_needless_quotes(quoted(getattr(cell, axis)))}" for axis in axes) + "}"


def _with_unused_items(arguments: Arguments, protocol: Protocol) -> Preview:
    """Where the items are generated and those of the sweep's seeds are used, it takes as many other seeds."""
    found = preview(arguments.plan(), with_estimates=False)
    if any(pin.is_a_fixed_list for pin in protocol.families.values()):
        return found
    seeds = protocol.seeds
    for _ in range(_FRESH_SEEDS_TO_TRY):
        if not found.overlapping:
            break
        seeds = list(range(seeds[-1] + 1, seeds[-1] + 1 + len(seeds)))
        arguments.leave_out("seed")
        arguments.set("seed", ",".join(map(str, seeds)))
        found = preview(arguments.plan(), with_estimates=False)
    return found


def _with_the_test_that_fits(arguments: Arguments, found: Preview, pick: Pick) -> Holdout:
    """Stopping early takes the betting test. Where independent items are scarce, one of a fixed size is stronger."""
    early = Holdout(list(arguments.all), found)
    [prospect] = found.prospects
    has_enough = chance_of_a_claim(prospect, 0.0 if pick.margin else pick.match.lead) >= LOW_CHANCE
    if found.overlapping or has_enough or prospect.is_grouped or not found.protocol.stops_early:
        return early
    arguments.set("policy.stop_early", "false")
    fixed = preview(arguments.plan(), with_estimates=False)
    return early if fixed.prospects[0].test.method == "betting" else Holdout(arguments.all, fixed)


def rates_with(lead: float) -> Rates:
    """The side that is behind still wins a few groups."""
    against = min(USUAL_AGAINST, (1 - abs(lead)) / 2)
    return Rates(against + max(lead, 0.0), against + max(-lead, 0.0))


def chance_of_a_claim(prospect: Prospect, lead: float) -> float:
    """Estimates the chance if the pick truly leads by `lead`. An estimate is never given as certain."""
    return min(power_of(prospect.groups, rates_with(lead), prospect.test), 0.99)


def _holdout_sizes(plan: Plan, protocol: Protocol, pick: Pick) -> dict[str, int | None]:
    """Returns `family.n` for each family of the narrowed sweep. None takes all the items that a file has."""
    test = Test("betting", pick.margin, _next_threshold(plan, protocol, pick))
    needed = groups_needed(rates_with(0.0 if pick.margin else pick.match.lead), test, USUAL_POWER) or _MOST_GROUPS
    variants: dict[str, list[Family]] = {}
    for label, family in plan.design.families.items():
        variants.setdefault(preset_of(label), []).append(family)
    groups = math.ceil(min(needed, _MOST_GROUPS) / len(variants))
    sizes = {}
    for choice, families in variants.items():
        own = [_size(family, groups, protocol.seeds) for family in families]
        sizes[choice] = min(filter(None, own), default=None)  # they share the key, and none may run short
    return sizes


def _next_threshold(plan: Plan, protocol: Protocol, pick: Pick) -> float:
    """Each holdout of the same two sides since their last claim halves the threshold."""
    arm, rival = pick.match.arm, pick.match.rival
    as_holdout = protocol.model_copy(update={"phase": Phase.HOLDOUT})
    pairing = Pairing(a=arm.name, b=rival.name, a_cells=arm.cells, b_cells=rival.cells, margin=pick.margin)
    return standing(as_holdout, pairing, Ledger(plan.config.paths.protocols).entries_for(as_holdout)).threshold


def _size(family: Family, groups: int, seeds: list[int]) -> int | None:
    """Returns the number of items in `groups` groups, or in as many as the family has."""
    if isinstance(family, Documents):
        documents = family.model_copy(update={"n": min(groups * family.questions, MAX_ITEMS)}).source(Phase.HOLDOUT)
        return sum(len(document["questions"]) for document in islice(documents or (), groups))
    if isinstance(family, Listed):  # its first rows may be unlike the rest
        return None
    wanted = math.ceil(groups / len(seeds))
    larger = family.model_copy(update={"n": wanted})
    source = list(larger.source(Phase.HOLDOUT) or ())
    return min(sum(1 for _ in islice(larger.items(Split.HOLDOUT, seed, source), wanted)) for seed in seeds)
