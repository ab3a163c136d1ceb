"""The base of every typed setting, and the line between what a protocol hashes and what is local to one machine."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from recbench.core.errors import UsageError, nearest
from recbench.core.secrets import OWN_PREFIX, PLACEHOLDER, is_credential, mark_as_used, variables_in

T = TypeVar("T")
_LOCAL = "local"
PASSED_ON = ("options", "command", "env", "extra_body", "compress_arguments", "fixed_arguments")

Local = Annotated[T, _LOCAL]
"""Marks a setting that says where or how fast. The protocol leaves it out, and `rerun` may change it."""


def _absolute(path: Path) -> Path:
    if path.parts and path.parts[0] in ("http:", "https:", "hf:"):
        raise ValueError("This key takes no address. Download the file, and give its path")
    return path.expanduser().absolute()


UserPath = Annotated[Path, AfterValidator(_absolute)]


class Text(Enum):
    """How the command line reads a text field. A component's field is a `NAME` unless it is annotated otherwise."""

    NAME = auto()
    """A comma separates the values of a sweep."""
    PHRASE = auto()
    """A comma is text."""
    LITERAL = auto()
    """A comma and `${...}` are text."""


class Settings(BaseModel):
    """Frozen, typed config. The docstring under a field is its entry in the reference."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    _concealed: dict[str, Any] = PrivateAttr(default_factory=dict)
    """Each field that holds a credential, as it is stored: with placeholders."""

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_a_number(cls, value: object, info: ValidationInfo) -> object:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation not in (bool, bool | None):
            raise ValueError("It does not take true or false")
        return value

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validates `values`, or raises a `UsageError` that names the key and the fix."""
        concealed = {key: value for key, value in values.items() if key in cls.model_fields and variables_in(value)}
        revealed = {key: cls._revealed(key, value, prefix) for key, value in concealed.items()}
        try:
            settings = cls.model_validate({**values, **revealed})
        except ValidationError as error:
            problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
            problem: dict[str, Any] = dict(problems[0])
            problem["input"] = concealed.get(next(iter(problem["loc"]), ""), problem["input"])
            raise cls._explain(problem, [prefix] if prefix else []) from None
        settings._concealed = concealed
        return settings

    @classmethod
    def local_keys(cls) -> set[str]:
        return {name for name, field in cls.model_fields.items() if _LOCAL in field.metadata}

    @classmethod
    def passes_on(cls, key: str) -> bool:
        """True if the field is only for the user's code or server, as a plugin's own fields are."""
        shipped = next(owner for owner in cls.__mro__ if owner.__module__.startswith("recbench."))
        return key in PASSED_ON or key not in getattr(shipped, "model_fields", ())

    def hashed_fields(self) -> dict[str, Any]:
        return self.without_credentials(self.model_dump(mode="json", exclude=self.local_keys()))

    def local_fields(self) -> dict[str, Any]:
        return self.without_credentials(self.model_dump(mode="json", include=self.local_keys(), exclude_defaults=True))

    def passed_on_fields(self) -> dict[str, Any]:
        return {key: each for key, each in (self.hashed_fields() | self.local_fields()).items() if self.passes_on(key)}

    def without_credentials(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Some of its own fields, fit to be stored or printed."""
        return {key: self._concealed.get(key, value) for key, value in fields.items()}

    def as_stored(self, stored: Mapping[str, Any]) -> Self:
        """Returns these settings in the form that `stored` has them, wherever that form means the same value."""
        values = self.model_dump(mode="json")
        earlier = {
            key: stored[key]
            for key, own in self._concealed.items()
            if stored.get(key, own) != own and reveal(stored[key], key) in (values[key], reveal(own, key))
        }
        if not earlier:
            return self
        settings = self.model_copy()
        settings._concealed = self._concealed | earlier
        return settings

    @classmethod
    def _revealed(cls, key: str, value: object, prefix: str) -> object:
        """Any other field would carry a credential into prompts, labels or file names."""
        full_key = f"{prefix}.{key}" if prefix else key
        if not (cls.passes_on(key) or key in cls.local_keys()):
            raise UsageError(
                f"{full_key} is stored with the study, and {variables_in(value)[0]} is named like a credential.",
                "If it is none, put its key or variable in run.not_secret.",
            )
        return reveal(value, full_key)

    @classmethod
    def _explain(cls, problem: dict[str, Any], prefix: list[str]) -> UsageError:
        path = [str(part) for part in problem["loc"] if "[" not in str(part)]
        key = ".".join(prefix + path)
        if problem["type"] == "extra_forbidden":
            owner: Any = cls
            for part in path[:-1]:
                owner = owner.model_fields[part].annotation if part in getattr(owner, "model_fields", ()) else None
            parent = "".join(f"{part}." for part in prefix + path[:-1])
            names = list(getattr(owner, "model_fields", ()))
            return unknown_key(key, parent, names)
        if problem["type"] == "missing":
            return UsageError(f"{key} is not set.", f"Pass {key}=VALUE.")
        reason = problem["msg"].removeprefix("Value error, ")
        if not path:
            return UsageError(f"{key or 'The config'} is not valid: {reason}.")
        return UsageError(f"{key} cannot be {problem['input']!r}.", f"{reason}.")


def unknown_key(key: str, parent: str, names: list[str]) -> UsageError:
    guess = nearest(key.removeprefix(parent), names, prefix=parent)
    known = f"The keys there are {', '.join(sorted(names))}." if names else "See `recbench list`."
    return UsageError(f"There is no key {key}.", guess or known)


class Component(Settings):
    """A model, system or family. Its fields are its config keys."""

    GROUP: ClassVar[str]
    KIND: ClassVar[str] = ""
    """The value of `kind` that chooses this class. A plugin and an abstract base have none."""

    kind: str
    """Which of the shipped implementations to use, or `plugin`."""
    plugin: Local[UserPath | None] = None
    """With `kind: plugin`, the Python file that defines it."""

    @classmethod
    def choose_class(cls, classes: Sequence[type[Self]], values: Mapping[str, Any]) -> type[Self]:
        """Returns the class that `values` asks for, where a kind has several versions."""
        return classes[-1]


def choose_version(subject: str, versions: Collection[str], wanted: str | None) -> str:
    """A frozen protocol gets the version that it pinned, and a new study gets the newest."""
    if wanted is None:
        return max(versions, key=int)
    if wanted not in versions:
        raise UsageError(
            f"There is no version {wanted[:40]!r} of {subject}: this release has {', '.join(versions)}.",
            "Use one of those, or upgrade recbench if a later release wrote it.",
        )
    return wanted


def reveal(value: Any, key: str, flag: str = "") -> Any:
    """`value` with its credentials, for the code that needs them. An error names `key`.

    `flag` is the argument before it, which may show that it is a credential.
    """
    if isinstance(value, Mapping):
        return {name: reveal(each, f"{key}.{name}") for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [reveal(each, key, str(before)) for before, each in zip(["", *value], value, strict=False)]
    if not isinstance(value, str):
        return value
    if whole := PLACEHOLDER.fullmatch(value):
        return _read_variable(whole, key, flag)
    return PLACEHOLDER.sub(lambda found: str(_read_variable(found, key, flag)), value)


def _read_variable(found: re.Match[str], key: str, flag: str) -> Any:
    variable, is_decoded = found.groups()
    if variable not in os.environ:
        fix = f"Put it in the environment as {variable}."
        if key in ("model.host", "system.command") and variable.startswith(OWN_PREFIX):
            fix = f"Pass {key} again."
        raise UsageError(f"{key} needs a value that recbench does not store.", fix)
    words_before = PLACEHOLDER.sub(" ", f"{key} {flag} {found.string[: found.start()]}")
    mark_as_used(variable, as_credential=is_credential(words_before, os.environ[variable]))
    if not is_decoded:
        return os.environ[variable]
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        decoded: Any = OmegaConf.to_container(
            OmegaConf.create([f"${{oc.decode:${{oc.env:{variable}}}}}"]), resolve=True
        )
    except OmegaConfBaseException:  # its message would show the value
        raise UsageError(f"{key} needs {variable}, whose value oc.decode cannot read.", "Correct it.") from None
    return decoded[0]
