"""A study's live components, before and after its protocol is frozen."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from recbench.components import C, from_protocol
from recbench.core import JUDGE
from recbench.core.errors import Stopped, UsageError
from recbench.core.settings import Component
from recbench.core.values import canonical_json
from recbench.data.base import Family
from recbench.files import cache_folder, read_json, write_atomically
from recbench.formats.config import Budget, PromptSettings
from recbench.formats.protocol import Cell, Pin, Protocol, SystemPin
from recbench.models.base import Model
from recbench.systems.base import System

Placement = dict[str, dict[str, Any]]
"""The local settings of each component, under `<group>/<label>`."""


@dataclass(frozen=True)
class Design:
    models: dict[str, Model]
    systems: dict[str, System]
    system_names: dict[str, str]
    system_models: dict[str, dict[str, str]]
    """For each system, the label of each of its own models."""
    families: dict[str, Family]
    family_models: dict[str, dict[str, str]]
    """For each family, the label of each model that its scorer asks."""
    prompts: dict[str, PromptSettings]
    budgets: dict[str, Budget]
    cells: tuple[Cell, ...]
    compared_cells: tuple[Cell, ...] = ()
    """For a new study, the cells again, labelled without the settings that one axis brought to another."""

    @property
    def judge(self) -> str | None:
        """The label of the judge's model."""
        return next(
            (self.family_models[label].get(JUDGE) for label, own in self.families.items() if own.is_judged), None
        )

    @property
    def answering(self) -> dict[str, Model]:
        """The models apart from the judge."""
        return {label: model for label, model in self.models.items() if label != self.judge}

    def speaking_of(self, model: str) -> AbstractContextManager[None]:
        return as_the_judge() if model == self.judge else nullcontext()

    def prompt_settings(self, cell: Cell) -> PromptSettings:
        return self.prompts.get(cell.prompt) or PromptSettings()

    def as_pinned(self, protocol: Protocol) -> "Design":
        """Gives each model the window and the limit on a reply that were chosen for it."""
        keys = ("context_tokens", "max_new_tokens")
        chosen = {label: {key: pin.settings[key] for key in keys} for label, pin in protocol.models.items()}
        return replace(self, models={label: self.models[label].model_copy(update=chosen[label]) for label in chosen})

    def code(self) -> list[Path]:
        """Returns the user's files that the verifier has to run."""
        files = [path for each in self.families.values() for path in (each.plugin, each.checker_file)]
        return [path for path in (*files, *(each.plugin for each in self.systems.values())) if path]

    def placement(self) -> Placement:
        parts: list[tuple[str, Component]] = [
            *self.models.items(),
            *self.systems.items(),
            *self.families.items(),
        ]
        return {f"{part.GROUP}/{label}": local for label, part in parts if (local := part.local_fields())}


def in_the_judges_keys(text: str) -> str:
    """A backend names its keys as those of `model`, but the user set the judge's under `judge`."""
    return re.sub(r"(?<![\w./-])model(?=\.(?!safetensors)[a-z]|=)", JUDGE, text)


@contextmanager
def as_the_judge() -> Iterator[None]:
    try:
        yield
    except (UsageError, Stopped) as error:
        kind = UsageError if isinstance(error, UsageError) else Stopped
        raise kind("For the judge:", in_the_judges_keys(str(error))) from None


def design_from_protocol(protocol: Protocol, placement: Placement) -> Design:
    """Builds the components that a protocol describes."""
    families = {
        label: Family.from_pin(pin, placement.get(f"family/{label}", {})) for label, pin in protocol.families.items()
    }
    return Design(
        models={label: component_from_pin(Model, label, pin, placement) for label, pin in protocol.models.items()},
        systems={label: component_from_pin(System, label, pin, placement) for label, pin in protocol.systems.items()},
        system_names={label: pin.name for label, pin in protocol.systems.items()},
        system_models={label: pin.models for label, pin in protocol.systems.items()},
        families=families,
        family_models={label: pin.models for label, pin in protocol.families.items()},
        prompts=protocol.prompts,
        budgets=protocol.budgets,
        cells=protocol.cells,
    )


def component_from_pin(base: type[C], label: str, pin: Pin, placement: Placement) -> C:
    component = from_protocol(base, pin, placement.get(f"{base.GROUP}/{label}", {}))
    return component.as_pinned(pin) if isinstance(component, System) and isinstance(pin, SystemPin) else component


def remember(protocol: Protocol, placement: Placement) -> None:
    """Keeps this user's paths and hosts for `rerun` and replay. A study's own copy is never trusted."""
    if placement or _memo(protocol).exists():
        write_atomically(_memo(protocol), canonical_json(placement).encode())


def remembered(protocol: Protocol) -> Placement:
    return dict(read_json(memo)) if (memo := _memo(protocol)).is_file() else {}


def _memo(protocol: Protocol) -> Path:
    return cache_folder("placements") / f"{protocol.sha256}.json"
