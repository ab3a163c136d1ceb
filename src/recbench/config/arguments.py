"""Rewrites the command line's arguments as plain Hydra overrides. docs/running.md lists the shorthands.

A value is read by the type of its key, because Hydra alone would read the version 1.10 as the number 1.1.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Quote, QuotedString
from hydra.errors import HydraException

from recbench.components import shipped_classes
from recbench.config.catalog import Catalog
from recbench.core import AXES, JUDGE
from recbench.core.errors import UsageError, nearest
from recbench.core.prompt import Example
from recbench.core.settings import Component, Settings, Text
from recbench.data.base import Family
from recbench.formats.config import Budget, PromptSettings, Seed, StudyConfig
from recbench.models.base import Model
from recbench.systems.base import System

BASES: dict[str, type[Component]] = {base.GROUP: base for base in (Model, System, Family)}
PRESET = "preset"
"""The key of `judge` that names its file among the models."""
MAX_CELLS = 5000
ONLY_GRIDS = "The protocol fixes every cell before the first one runs, so only a grid can be swept. Leave it out."
PARSER = OverridesParser.create()

_ARGUMENT = re.compile(r"(?P<prefix>\+{0,2}|~)(?P<key>[\w./@-]+)(?:=(?P<text>.*))?", re.DOTALL)
_HYDRA_KEY = re.compile(r"[a-z_][\w-]*(?:\.(?:[a-z_][\w-]*|0|[1-9]\d*))*", re.ASCII | re.IGNORECASE)
_CALL = re.compile(r"(?P<function>\w+)\((?P<arguments>.*)\)", re.DOTALL)
_PLAIN_CHOICES = re.compile(r"[\w./-]+(?: *, *[\w./-]+)*")
# One of several values: quoted, or up to the next comma outside an interpolation.
_ELEMENT = re.compile(r"""\s*(?:'[^']*'|"[^"]*")\s*(?=,|$)|(?:\$\{[^}]*\}|[^,])+""")
_OTHER_CHOICES = {
    "model": " For another model, pass model=transformers model.name=NAME.",
    "prompt": " For a text of your own, pass prompt.template=TEXT or prompt.system=TEXT.",
    **dict.fromkeys(["budget", "seed"], " Any positive integer works too."),
}


class Argument(NamedTuple):
    prefix: str
    key: str
    text: str | None
    """It is None only in a deletion."""

    def __str__(self) -> str:
        return f"{self.prefix}{self.key}" if self.text is None else f"{self.prefix}{self.key}={self.text}"

    @property
    def is_mapping(self) -> bool:
        return self.text is not None and self.text.startswith("{")

    @property
    def is_for_hydra(self) -> bool:
        return self.key.startswith(("hydra.", "hydra/"))


class Option(NamedTuple):
    """One value of a swept or fixed key."""

    value: Any
    overrides: tuple[str, ...]


class Value(NamedTuple):
    meaning: Any
    """Labels show this."""
    written: str
    """This stands after the `=` of an override."""


def split_argument(argument: str, catalog: Catalog) -> Argument:
    found = _ARGUMENT.fullmatch(argument)
    if not found or (found["text"] is None and found["prefix"] != "~"):
        fix = "Quote a value that has a space, and put none after a comma. `recbench --help` lists the commands."
        guess = nearest(argument, catalog.choices("experiment"), prefix="+experiment=")
        raise UsageError(f"{argument!r} is not a command or a key=value override.", guess or fix)
    if found["key"] == "hydra/sweeper" and found["text"] != "basic":  # Hydra would only say that it is not installed
        raise UsageError(f"recbench does not support {argument}.", ONLY_GRIDS)
    return Argument(found["prefix"], found["key"], found["text"])


def value_options(argument: Argument, catalog: Catalog) -> list[Option]:
    """Returns the options of a key that is no group. Each uses `++`, since most keys are only in a schema."""
    key = argument.key
    if argument.text is None:
        return [Option(None, (_set(key, "0"), f"~{key}"))]  # Hydra deletes only what is there
    if argument.prefix == "~" or "@" in key:
        return [Option(None, (str(argument),))]
    if key == JUDGE and not argument.is_mapping:  # as a key of its own, the preset does not replace the others
        key = f"{JUDGE}.{PRESET}"
    group, _, rest = key.partition(".")
    choice, _, field = rest.partition(".")
    is_for_one_choice = field and group in (*BASES, "prompt") and choice in catalog.choices(group)
    values = values_of(f"{group}.{field}" if is_for_one_choice else key, argument.text)
    return [Option(value.meaning, (_set(key, value.written),)) for value in values]


def choice_options(argument: Argument, available: Sequence[str]) -> list[Option]:
    """Returns the options of a config group. Each is one of the `available` choices, or a list of them to merge."""
    if argument.prefix == "~" or argument.text is None:
        return [Option(None, (str(argument),))]
    group, options = argument.key.partition("@")[0], {}
    if _PLAIN_CHOICES.fullmatch(argument.text):
        choices: list[Any] = [choice.strip() for choice in argument.text.split(",")]
    elif values := _by_hydra(group, argument.text, available):
        choices = [value.meaning for value in values]
    else:
        raise _not_in_the_grammar(group)
    for choice in choices:
        if isinstance(choice, list):
            if argument.key in AXES:
                sweep = f"{group}={','.join(map(str, choice))}"
                raise UsageError(f"A cell has one {group}, not a list.", f"To sweep, write {sweep}.")
            names = [_existing(group, str(name), available) for name in choice]
            option = Option(names, (f"{argument.prefix}{argument.key}=[{','.join(map(quoted, names))}]",))
        else:
            name = _existing(group, str(choice), available)
            option = Option(name, (f"{argument.prefix}{argument.key}={quoted(name)}",))
        options[option.overrides] = option
    return list(options.values())


def integer_settings(group: str, choice: str) -> dict[str, int]:
    """Budgets and seeds take any integer as a choice. Returns what it sets, or nothing for another choice."""
    if group not in ("budget", "seed") or not (choice.isascii() and choice.isdigit()):
        return {}
    return dict.fromkeys(["value"] if group == "seed" else ["active_tokens", "evidence_tokens"], int(choice))


def _existing(group: str, choice: str, available: Sequence[str]) -> str:
    if integer_settings(group, choice):
        return str(int(choice))
    if choice not in available and "${" not in choice:
        listing = f"The choices are {', '.join(available)}.{_OTHER_CHOICES.get(group, '')}"
        raise UsageError(f"There is no {group} {choice!r}.", f"{nearest(choice, available)} {listing}".strip())
    return choice


def _set(key: str, written: str) -> str:
    if _HYDRA_KEY.fullmatch(key):
        return f"++{key}={written}"
    if not key.isascii() or "." not in key:
        raise UsageError(f"Hydra's override grammar has no key like {key}.", "Set it in a config file.")
    # In a mapping, Hydra takes more names, such as the choice in model.4bit.dtype.
    parent, _, name = key.rpartition(".")
    return _set(parent, f"{{{name}:{written}}}")


def quoted(text: str) -> str:
    """Quotes a text for Hydra. An interpolation in it still takes effect."""
    return QuotedString(text, Quote.single).with_quotes()


def literal(text: str) -> str:
    """Quotes a text so that nothing in it takes effect. A backslash escapes `${`, and any before that are doubled."""
    return quoted(re.sub(r"(\\*)\$\{", lambda found: found[1] * 2 + "\\${", text))


def values_of(key: str, text: str) -> list[Value]:
    """Reads the text after `key=`. More than one value makes a sweep."""
    if kind := _declared_text(key):
        return _texts(key, text, kind)
    values, kind = _by_hydra(key, text), _possible_text(key)
    if kind and (values is None or _are_texts(key, text, values)):
        return _texts(key, text, kind)
    if values is None:
        raise _not_in_the_grammar(key)
    return values


def _texts(key: str, text: str, kind: Text) -> list[Value]:
    if text == "null":
        return [Value(None, text)]
    return _names(key, text) if kind is Text.NAME else _phrases(key, text, kind)


def _phrases(key: str, text: str, kind: Text) -> list[Value]:
    """All of `text` is one value, unless it is quoted, perhaps beside a null, or a `choice(...)`."""
    is_listed = _is_quoted(text.removeprefix("null,").removesuffix(",null").strip()) or text.startswith("choice(")
    values = _by_hydra(key, text) if is_listed else None
    write = literal if kind is Text.LITERAL else quoted
    if not values:
        return [Value(text, write(text))]
    return [each if each.meaning is None else Value(str(each.meaning), write(str(each.meaning))) for each in values]


def _names(key: str, text: str) -> list[Value]:
    """An existing path is one value. Otherwise Hydra's reading holds, unless it fails or finds numbers."""
    if _exists(text):
        return [Value(text, literal(text))]
    values, call = _by_hydra(key, text), _CALL.fullmatch(text)
    if values:
        is_computed = call and call["function"] != "choice"  # as by range(...), which has no spelling to keep
        if is_computed or not any(isinstance(value.meaning, int | float) for value in values):
            return values
    names = [_as_typed(element) for element in _elements(text)]
    if not names:
        raise UsageError(f"{key}={text} selects nothing.", "Give at least one value.")
    return names


def _as_typed(element: str) -> Value:
    if element == "null":
        return Value(None, element)
    name = element[1:-1] if _is_quoted(element) else element
    return Value(name, quoted(name))


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] in "'\"" and text[-1] == text[0]


def _are_texts(key: str, text: str, values: list[Value]) -> bool:
    """A key that may be text is taken as text if Hydra reads only strings, or would change a number's digits."""
    if all(isinstance(value.meaning, str) for value in values):
        return True
    spelt = zip(_elements(text), (value.meaning for value in values), strict=False)
    return any(isinstance(number, int | float) and loses_text(key, spelling, number) for spelling, number in spelt)


def _elements(text: str) -> list[str]:
    call = _CALL.fullmatch(text)
    listed = call["arguments"] if call and call["function"] == "choice" else text
    return [element.strip() for element in _ELEMENT.findall(listed)]


def _by_hydra(key: str, text: str, options: Sequence[str] = ()) -> list[Value] | None:
    """Returns the values as Hydra reads them, or None if the text is not in its grammar."""
    try:
        parsed = PARSER.parse_override(f"key={text}")
    except HydraException:
        return None
    if not parsed.is_sweep_override():
        return [Value(parsed.value(), text)]
    if not parsed.is_discrete_sweep():
        raise UsageError(f"{key}={text} has no fixed values, and a protocol needs them.", "Use range(...) or a list.")
    if isinstance(glob := parsed.value(), Glob):
        written = [quoted(option) for option in glob.filter(list(options))]
    else:
        try:
            written = list(islice(parsed.sweep_string_iterator(), MAX_CELLS + 1))
        except (HydraException, ValueError) as error:
            raise UsageError(f"{key}={text} cannot be swept: {error}.", "Correct its arguments.") from None
    if not written:
        raise UsageError(f"{key}={text} selects nothing.", "Give at least one value; `recbench list` has the choices.")
    if len(written) > MAX_CELLS:
        raise UsageError(f"{key}={text[:60]} alone is over the limit of {MAX_CELLS} cells.", "Split the sweep.")
    return [Value(PARSER.parse_override(f"key={each}").value(), each) for each in written]


def _not_in_the_grammar(key: str) -> UsageError:
    """The value is not repeated, since it may hold a credential."""
    return UsageError(f"The value of {key} is not in Hydra's override grammar.", f"""Quote it: "{key}='...'".""")


def _exists(text: str) -> bool:
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        return bool(text) and Path(text).expanduser().exists()
    return False


def _declared_text(key: str) -> Text | None:
    """Returns the kind of text that a shipped schema declares `key` to be."""
    fields = keys_of(key.partition(".")[0])
    return fields.get(key) or fields.get(f"{key.rpartition('.')[0]}.*")


def _possible_text(key: str) -> Text | None:
    """Guesses for a key whose type is not known before composing, such as one of `options` or a plugin's field.

    It may be text if a shipped field of that name is. A plugin's field may always be, since its class converts it.
    """
    group, _, rest = key.partition(".")
    if key in keys_of(group):
        return None
    name = key.rpartition(".")[2]
    for each in ("", *BASES):
        for known, text in keys_of(each).items():
            if text and known.rpartition(".")[2] == name:
                return text
    return Text.NAME if group in BASES and rest == name else None


def loses_text(key: str, spelling: str, number: float) -> bool:
    """Tells whether reading `spelling` as `number` would change what the user meant by it."""
    if _declared_text(key):
        return spelling != str(number)
    if not (re.fullmatch(r"[\d.]+", spelling) and _possible_text(key)):
        return False
    # In a sweep over 1.9 and 1.10, both versions must reach a user's function as text.
    return spelling != str(number) or (key.endswith(".version") and "." in spelling)


@cache
def keys_of(group: str) -> dict[str, Text | None]:
    """Maps each key of a model, judge, system, family or prompt to its kind of text. Other groups get all the rest."""
    if group in BASES:
        base = BASES[group]
        schemas = shipped_classes(base)
        # The base comes last: a kind that gives `prompt` its own default does not repeat the annotation.
        return {key: text for schema in (*schemas, base) for key, text in _walk(schema, f"{group}.", Text.NAME)}
    if group == JUDGE:
        return {JUDGE + key.removeprefix(Model.GROUP): text for key, text in keys_of(Model.GROUP).items()}
    if group == "prompt":
        return dict(_walk(PromptSettings, "prompt.", Text.LITERAL))
    # A study has one value of each of its own keys, so a comma there is never a sweep.
    return dict(
        [*_walk(StudyConfig, "", Text.PHRASE), *_walk(Budget, "budget.", Text.NAME), *_walk(Seed, "seed.", Text.NAME)]
    )


def _walk(schema: type[Settings], prefix: str, default: Text) -> Iterator[tuple[str, Text | None]]:
    for name, field in schema.model_fields.items():
        text = next((marker for marker in field.metadata if isinstance(marker, Text)), default)
        annotation = _bare(field.annotation)
        if isinstance(annotation, type) and issubclass(annotation, Settings):
            yield from _walk(annotation, f"{prefix}{name}.", default)
        elif annotation == tuple[Example, ...]:
            yield f"{prefix}{name}", None
            yield from _walk(Example, f"{prefix}{name}.", default)
        elif get_origin(annotation) is dict and get_args(annotation)[1] is str:
            yield f"{prefix}{name}", None
            yield f"{prefix}{name}.*", text
        else:
            yield f"{prefix}{name}", text if annotation in (str, Path) else None


def _bare(annotation: Any) -> Any:
    """Returns `annotation` without `Annotated` and `| None`."""
    if get_origin(annotation) is Annotated:
        return _bare(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        others = [each for each in get_args(annotation) if each is not NoneType]
        return _bare(others[0]) if len(others) == 1 else annotation
    return annotation
