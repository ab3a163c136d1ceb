"""What a user's own family or backend may import. docs/own-system.md shows each in use."""

from recbench.families.base import Family, Source
from recbench.models.base import Weights, answered
from recbench.models.server import Served, Transient
from recbench.spec.errors import ItemError
from recbench.spec.item import Item, Split, Task
from recbench.spec.rows import Answer

__all__ = [
    "Answer",
    "Family",
    "Item",
    "ItemError",
    "Served",
    "Source",
    "Split",
    "Task",
    "Transient",
    "Weights",
    "answered",
]
