"""A user's family."""

import random

from recbench.plugins import Family, Item, Task


class Doubling(Family):
    VERSION = "3"

    version: str = "1.0"

    def items(self, split, seed, source):
        rng = random.Random(f"{self.version} {split} {seed}")
        for index in range(1000):
            x = rng.randrange(10**6)
            yield Item(f"{split}-{seed}-{index}", Task(f"x is {x}.", "What is twice x?"), str(2 * x))
