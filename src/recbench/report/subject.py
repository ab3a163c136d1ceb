"""What a study ran, in the names that its user knows: data, models and systems."""

from collections.abc import Iterable
from pathlib import PureWindowsPath

from recbench.formats.protocol import Protocol
from recbench.formats.study import Study


def data_file(study: Study, family: str) -> str | None:
    """The name of the file that a family read. None for generated items, and for a folder."""
    path = study.environment.placement.get(f"family/{family}", {}).get("path")
    if not path:
        return None
    name = PureWindowsPath(str(path).partition("?")[0]).name  # it splits at either kind of slash
    is_users_file = family.partition("(")[0] in ("records", "lookup")
    return name if is_users_file or "." in name else None


def data_name(study: Study, family: str) -> str:
    return data_file(study, family) or family


def data_of(study: Study) -> str:
    return some(data_name(study, family) for family in study.protocol.families)


def models_of(protocol: Protocol) -> str:
    return some(PureWindowsPath(pin.name).name or pin.name for pin in protocol.models.values())


def systems_of(protocol: Protocol) -> str:
    return some((pin.name for pin in protocol.systems.values()), at_most=4)


def some(names: Iterable[str], at_most: int = 3) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= at_most:
        return ", ".join(distinct)
    return f"{', '.join(distinct[: at_most - 1])} and {len(distinct) - at_most + 1} more"
