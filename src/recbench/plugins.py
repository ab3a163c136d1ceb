"""What a user's own family, system or backend may import. docs/python.md shows them in use."""

import importlib
from typing import TYPE_CHECKING, Any

from recbench.core.errors import ItemError, UsageError
from recbench.core.findings import Check
from recbench.core.item import NOT_FOUND, Conversation, Item, Output, Phase, Score, Scorer, Split, Task
from recbench.core.messages import Message, Reply, Request, Step, Stop, Tool, ToolCall, Usage
from recbench.core.row import Row
from recbench.core.settings import Local, Text, UserPath
from recbench.data.base import Family, Source
from recbench.formats.protocol import Behaviour
from recbench.systems.base import Forecast, Identity, System, Trace
from recbench.systems.details import Cause, Details, Figures, Flag, Setup, Table, Totals

if TYPE_CHECKING:
    from recbench.models.base import Weights
    from recbench.models.servers.calls import ChatModel, Served, answered
    from recbench.models.servers.failures import Transient

__all__ = [
    "NOT_FOUND", "Behaviour", "Cause", "ChatModel", "Check", "Conversation", "Details", "Family", "Figures", "Flag",
    "Forecast", "Identity", "Item", "ItemError", "Local", "Message", "Output", "Phase", "Reply", "Request", "Row",
    "Score", "Scorer", "Served", "Setup", "Source", "Split", "Step", "Stop", "System", "Table", "Task", "Text", "Tool",
    "ToolCall", "Totals", "Trace", "Transient", "Usage", "UsageError", "UserPath", "Weights", "answered",
]  # fmt: skip
_FOR_BACKENDS = {
    "ChatModel": "servers.calls",
    "Served": "servers.calls",
    "answered": "servers.calls",
    "Transient": "servers.failures",
    "Weights": "base",
}


def __getattr__(name: str) -> Any:
    """Imports a backend's names at their first use, since the verifier loads plugins and calls no model."""
    if name not in _FOR_BACKENDS:
        raise AttributeError(f"module 'recbench.plugins' has no attribute {name!r}")
    return getattr(importlib.import_module(f"recbench.models.{_FOR_BACKENDS[name]}"), name)
