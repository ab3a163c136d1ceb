"""The overrides of a command that is being put together."""

import re

from recbench.config.plan import plan_study
from recbench.config.shorthands.arguments import Argument
from recbench.config.sweep import Sweep
from recbench.engine.run import Plan

_NEEDS_NO_QUOTES = re.compile(r"'(?!(?:null|true|false|inf|nan)')([A-Za-z][\w.-]*)'", re.IGNORECASE)


class Arguments:
    """They start as those that the user typed for `sweep`."""

    def __init__(self, sweep: Sweep) -> None:
        self._composer = sweep.composer
        self.all = list(sweep.grid.arguments)
        self._plans: dict[tuple[str, ...], Plan] = {}

    def plan(self) -> Plan:
        """Composing takes half a second, so it is done once for the same arguments."""
        words = tuple(map(str, self.all))
        if words not in self._plans:
            self._plans[words] = plan_study(Sweep(words, self._composer))
        return self._plans[words]

    def set(self, key: str, text: str, prefix: str = "") -> None:
        """In the place where the user typed the key, or else at the end."""
        new = Argument(prefix, key, text)
        typed = [at for at, each in enumerate(self.all) if each.key == key and not each.is_mapping]
        for at in typed:
            self.all[at] = new
        if not typed:
            self.all.append(new)

    def leave_out(self, pattern: str) -> None:
        """Each argument whose key matches, or lies under a key that does."""
        self.all = [each for each in self.all if not re.fullmatch(rf"({pattern})(\..+)?", each.key)]

    def delete_from_the_files(self, key: str) -> None:
        self.all.append(Argument("~", key, None))


def without_needless_quotes(text: str) -> str:
    plain = _NEEDS_NO_QUOTES.fullmatch(text)
    return plain[1] if plain else text
