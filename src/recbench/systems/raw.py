"""The whole context, sent once."""

from recbench.spec.config import Budget
from recbench.spec.item import Task
from recbench.spec.protocol import Behaviour
from recbench.systems.base import Episode, Identity, System, Trace


class Raw(System):
    def identify(self) -> Identity:
        return Identity("1", Behaviour(mode="direct", trigger="never", takes="nothing", stores_source=False))

    def solve(self, task: Task, budget: Budget, trace: Trace) -> Episode:
        return (yield task.context)
