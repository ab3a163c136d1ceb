"""The config folders and the choices in them. It loads no Hydra, so that `list` is fast."""

from collections.abc import Sequence
from pathlib import Path

from recbench.core import AXES
from recbench.core.errors import UsageError, nearest

GROUPS = ("experiment", *AXES)
_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


class Catalog:
    def __init__(self, extra: Sequence[Path] = (), *, conf_is_foreign: bool = False) -> None:
        """With `conf_is_foreign`, ./conf belongs to another application, and shadows no shipped file."""
        for folder in extra:
            if not folder.is_dir():
                raise UsageError(f"The config folder {folder} does not exist.", "Check --config-dir.")
        own = [folder.resolve() for folder in (*extra, Path("conf")) if folder.is_dir()]
        self.user_folders = [folder for folder in own if folder != SHIPPED.resolve()]
        foreign = [Path("conf").resolve()] if conf_is_foreign else []
        self.folders = [*(folder for folder in self.user_folders if folder not in foreign), SHIPPED, *foreign]
        """Earlier ones shadow later ones."""

    def choices(self, group: str) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for folder in self.folders:
            for path in sorted((folder / group).rglob("*.y*ml")):
                found.setdefault(path.relative_to(folder / group).with_suffix("").as_posix(), path)
        return dict(sorted(found.items()))

    def is_users(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in self.user_folders)

    def users_file(self, config_name: str) -> Path | None:
        for folder in self.folders:
            if file := find_file(folder, config_name):
                return None if folder == SHIPPED else file
        return None


def find_file(folder: Path, config_name: str) -> Path | None:
    stem = config_name.removesuffix(".yaml")
    return next((file for file in (folder / f"{stem}.yaml", folder / f"{stem}.yml") if file.is_file()), None)


def no_such_choice(group: str, choice: str, choices: Sequence[str]) -> UsageError:
    others = {
        "model": " For another model, pass model=transformers model.name=NAME.",
        "prompt": " For a text of your own, pass prompt.template=TEXT or prompt.system=TEXT.",
        "budget": " Any positive integer works too.",
        "seed": " Any positive integer works too.",
    }
    listing = f"The choices are {', '.join(choices)}.{others.get(group, '')}"
    return UsageError(f"There is no {group} {choice!r}.", f"{nearest(choice, choices)} {listing}".strip())


def is_integer_choice(group: str, choice: str) -> bool:
    """Budgets and seeds take integers as well as presets."""
    return group in ("budget", "seed") and choice.isascii() and choice.isdigit()


def integer_settings(group: str, choice: str) -> dict[str, int]:
    keys = ["value"] if group == "seed" else ["active_tokens", "evidence_tokens"]
    return dict.fromkeys(keys, int(choice))
