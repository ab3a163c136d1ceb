"""A command that began a study before an upgrade goes on with it, in the versions that it began with.

In newer versions it would be another protocol: its calls would be paid again, and its holdout's items would be used.
"""

import contextlib
from dataclasses import replace
from pathlib import Path

from recbench.components import PLUGIN, component_class
from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.item import Phase
from recbench.engine.design import Design
from recbench.engine.ledger import Ledger
from recbench.engine.pinning import pin
from recbench.families.base import Family
from recbench.formats.config import StudyConfig
from recbench.formats.limits import design_sha256
from recbench.formats.protocol import Protocol, frozen_as

Versions = tuple[tuple[str, str, str], ...]
"""Each family's label, with the versions of its items and its checker."""


def pin_as_begun(design: Design, config: StudyConfig, folder: Path) -> tuple[Protocol, Design] | None:
    """None unless the command is that of an opened holdout or an unfinished study with earlier versions."""
    newest = tuple((label, each.VERSION, each.used_checker_version()) for label, each in design.families.items())
    begun: dict[Versions, set[str]] = {}
    for earlier in _begun_protocols(config):
        versions = tuple((label, each.version, each.checker_version) for label, each in earlier.families.items())
        if versions != newest and (earlier.phase, earlier.cells) == (config.phase, design.cells):
            begun.setdefault(versions, set()).add(design_sha256(earlier))
    for versions, designs in begun.items():
        with contextlib.suppress(UsageError):  # the command needs what those versions lack, so it is another
            families = {label: _in_versions(design.families[label], *own) for label, *own in versions}
            older = replace(design, families=families)
            protocol = pin(older, config, folder)
            if design_sha256(protocol) in designs:
                note("Notice: this study was begun with earlier versions of its family or checker, and keeps them.")
                return protocol, older
    return None


def _begun_protocols(config: StudyConfig) -> list[Protocol]:
    paths = config.paths
    stems = [folder.name for folder in sorted(paths.unfinished.glob(f"{config.name}-*"))]
    for entry in Ledger(paths.protocols).entries() if config.phase is Phase.HOLDOUT else ():
        if entry.event == "opened" and entry.name == config.name:
            stems.append(entry.stem)
    return [protocol for stem in dict.fromkeys(stems) if (protocol := frozen_as(stem, paths.protocols))]


def _in_versions(family: Family, items_version: str, checker_version: str) -> Family:
    """A version that the command names stays."""
    values = {**family.hashed_fields(), **family.local_fields()}
    values["checker_version"] = family.checker_version or checker_version
    if family.kind != PLUGIN:
        values["items_version"] = family.items_version or items_version
    return component_class(Family, values).parse(values, Family.GROUP)
