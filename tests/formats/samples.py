"""The samples of v1/project: a user's folder, with what release d2befcc stored in it."""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.scripted import Raw, careful_reader
from tests.support import REPOSITORY, run

V1 = REPOSITORY / "tests/formats/v1"
PROJECT = V1 / "project"
FIRST_VERSIONS = ["family.items_version=1", "family.checker_version=1"]
CODE = ["--code", PROJECT / "doubling.py", "--code", PROJECT / "starts_with.py"]


@dataclass(frozen=True)
class Sample:
    name: str
    exit_code: int
    arguments: list

    @property
    def folder(self):
        [folder] = PROJECT.glob(f"outputs/{self.name}-*")
        return folder

    @property
    def protocol(self):
        [file] = PROJECT.glob(f"protocols/{self.name}-*.yaml")
        return file

    def make(self, server, *more):
        """Runs its command in the current folder."""
        refused = (3, 4) if self.name == "errors" else ()
        server.name, server.requests = "scripted", []
        server.reply = lambda prompt: Raw(400) if len(server.requests) in refused else careful_reader(prompt)
        claim = next((path.stem for path in Path("protocols").glob("claim-*.yaml")), "")
        arguments = [each.replace("SERVER", server.host).replace("CLAIM", claim) for each in self.arguments]
        return run(*arguments, *more, code=self.exit_code)

    def placement(self, server):
        """What `rerun` must be told on a machine that never ran this protocol."""
        server.name = "scripted"
        if self.name == "numbers":
            systems = ["system.file=keep_errors.py", "system.command=[python3,first_line.py]"]
            return ["model.plugin=reader.py", *systems, "family.path=services.csv"]
        if self.name == "plugins":
            return ["model.plugin=reader.py", "family.plugin=doubling.py", "family.checker_file=starts_with.py"]
        return [f"model.host={server.host}"]


def _read_samples():
    lines = (shlex.split(line, comments=True) for line in (PROJECT / "commands.txt").read_text().splitlines())
    return {name: Sample(name, int(code), arguments) for name, code, *arguments in filter(None, lines)}


SAMPLES = _read_samples()


def limits_of(protocol):
    """The overrides that give a new study the limits and the gate that a release chose by default."""
    settings = next(iter(protocol["models"].values()))["settings"]
    scopes = ["", *(f"{name}." for pin in protocol["systems"].values() for name in pin.get("models", ()))]
    limits = [f"model.{scope}{key}={settings[key]}" for scope in scopes for key in ("max_new_tokens", "context_tokens")]
    if any(pin["behaviour"].get("tools") for pin in protocol["systems"].values()):
        limits.append("system.conversation_version=1")
    return [*limits, f"gates.no_errors={str(protocol['gates']['no_errors']).lower()}"]


def verdicts(rows):
    keys = ("cell", "item_sha256", "reply", "correct", "format_exact", "billed_tokens")
    return [[*(row[key] for key in keys), _cause(row)] for row in rows]


def _cause(row):
    """Before v5, a system that cannot retrieve had the causes of one that did not."""
    cannot_retrieve = row["system"] in ("truncate", "first_line", "summary")
    return "dropped" if cannot_retrieve and row["cause"] in ("did_not_ask", "retrieval_missed") else row["cause"]


def copy_project(*, results):
    ignored = () if results else ("protocols", "outputs")
    shutil.copytree(PROJECT, ".", ignore=shutil.ignore_patterns("__pycache__", *ignored), dirs_exist_ok=True)
