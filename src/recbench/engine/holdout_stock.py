"""What a family has set aside for a holdout. It only counts: no model sees an item, and nothing is written."""

from dataclasses import dataclass, field

from recbench.core.item import Phase, Split
from recbench.engine.item_hashes import item_hash, record_hashes
from recbench.families.base import MAX_ITEMS, Family, Source
from recbench.families.documents import Documents
from recbench.families.listed import Listed

_MOST_ITEMS_IN_A_GROUP = 100


@dataclass
class Stock:
    n: int | None = None
    """The `family.n` that takes these items. None takes all of a file's."""
    items: int = 0
    groups: set[str] = field(default_factory=set)
    hashes: set[str] = field(default_factory=set)
    """As the ledger knows the items."""


def holdout_stock(family: Family, seed: int, wanted_groups: int) -> Stock:
    """Up to `wanted_groups` groups. A file of questions is taken whole, since its first rows may be unlike the rest."""
    is_taken_whole = isinstance(family, Listed) and not isinstance(family, Documents)
    group_size = family.questions if isinstance(family, Documents) else _MOST_ITEMS_IN_A_GROUP
    limit = None if is_taken_whole else min(wanted_groups * group_size, MAX_ITEMS)
    family = family.model_copy(update={"n": limit, "sample": None})
    source: Source = family.source_with_optional_contexts(Phase.HOLDOUT) or ()
    if not is_taken_whole:
        source = list(source)
    stock = Stock()
    for item in family.items(Split.HOLDOUT, seed, source):
        is_full = len(stock.groups) == wanted_groups and item.group_name not in stock.groups
        if not is_taken_whole and (is_full or stock.items == limit):
            break
        stock.items += 1
        stock.groups.add(item.group_name)
        stock.hashes.add(item_hash(item.task))
    if isinstance(family, Documents):
        stock.hashes |= record_hashes(family, list(source)[: len(stock.groups)])
    if family.independent_questions:
        stock.groups = {f"{seed} {number}" for number in range(stock.items)}
    stock.n = None if is_taken_whole else stock.items
    return stock
