"""Puts paired items in groups, each of which is one piece of evidence."""

from collections.abc import Sequence

from recbench.compare.items import Item

Pair = tuple[Item, Item]


def grouped(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """Two items are in one group if either side says so."""
    parents = list(range(len(pairs)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_member: dict[tuple[int, str], int] = {}
    for index, pair in enumerate(pairs):
        for side, item in enumerate(pair):
            if item.group:
                parents[root(index)] = root(first_member.setdefault((side, item.group), index))
    groups: dict[int, list[Pair]] = {}
    for index, pair in enumerate(pairs):
        groups.setdefault(root(index), []).append(pair)
    return list(groups.values())


def count_groups(items: Sequence[Item]) -> int:
    """The number of groups on one side. An item without a group is one of its own."""
    return len({item.group or item for item in items})
