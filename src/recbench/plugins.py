"""What a user's own family or backend may import. docs/plugins.md shows each in use."""

from recbench.core.errors import ItemError
from recbench.core.item import Item, Split, Task
from recbench.core.messages import Message, Reply, Request, Stop, Tool, ToolCall, Usage
from recbench.families.base import Family, Source
from recbench.formats.v1.answer import Answer, answered
from recbench.models.base import Weights
from recbench.models.failures import Transient
from recbench.models.server import ChatModel, Served

__all__ = [
    "Answer",
    "ChatModel",
    "Family",
    "Item",
    "ItemError",
    "Message",
    "Reply",
    "Request",
    "Served",
    "Source",
    "Split",
    "Stop",
    "Task",
    "Tool",
    "ToolCall",
    "Transient",
    "Usage",
    "Weights",
    "answered",
]
