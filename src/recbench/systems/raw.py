"""The whole context, sent once."""

from recbench.core.item import Task
from recbench.formats.config import Budget
from recbench.formats.protocol import Behaviour
from recbench.systems.base import Episode, Identity, System, Trace


class Raw(System):
    def identify(self) -> Identity:
        return Identity("1", Behaviour(mode="direct", trigger="never", takes="nothing", stores_source=False))

    def solve(self, task: Task, budget: Budget, trace: Trace) -> Episode:
        return (yield task.context)
