"""What a user's own family or backend may import. docs/own-system.md shows each in use."""

from recbench.core.errors import ItemError
from recbench.core.item import Item, Split, Task
from recbench.families.base import Family, Source
from recbench.formats.rows import Answer
from recbench.models.base import Weights, answered
from recbench.models.server import Served, Transient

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
