"""Finds the credentials in a config's values, and puts placeholders there."""

import contextlib
import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from recbench.core.secrets import (
    PLACEHOLDER,
    is_credential,
    names_a_credential_itself,
    placeholder,
    placeholder_for_typed,
)
from recbench.core.settings import reveal

_FROM_THE_ENVIRONMENT = re.compile(r"\$\{\s*oc\.env:\s*([\w.-]+)")
_DEFAULT = re.compile(r"""(?<=oc\.env:)(\s*([\w.-]+)\s*,\s*['"]?)(?!null\b)([^\s'"{}\[\]$\\,]+)(?=['"]?\s*\})""")
_INTERPOLATION = re.compile(r"\\*\$\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}")
_STAND_IN = re.compile(r"'\$secret:([\w.-]+)\.decoded\$'")
_FLAG = re.compile(r"--?[\w.-]+")
_URL = re.compile(r"[a-zA-Z][\w+.-]*://\S+")
_HOST = re.compile(r"(?P<origin>(?:\w+://)?[^/?]*)(?P<path>[^?]*)(?P<query>.*)", re.DOTALL)
_PLAIN_SEGMENT = re.compile(r"|(?!sk-)[a-z]{1,12}([-.][a-z]{1,12})?|v\d[a-z\d]{0,6}")

_PLAIN = "[A-Za-z0-9]"
_DIGEST = r"(?:[\da-f]{40}|[\da-f]{64})\b"

# These patterns read a text in which each placeholder and interpolation is masked by as many null characters.
_TYPED = re.compile(r"(?<![^\0])(?!(?i:[\s:;,./@=_-]|bearer|basic|token)*(?![^\0]))(?P<value>[^\0]+)")
_IN_A_URL = (
    re.compile(r"://[^/:@\s]*:(?![\d\0]+/)(?P<value>\S+)@"),
    re.compile(r"https?://(?P<value>[^/:@\s]+)@"),
    re.compile(r"[?&](?P<name>[\w.-]+)=(?P<value>[^&#\s]+)"),
)
_IN_AN_ARGUMENT = (
    re.compile(r"\A-{0,2}(?P<name>[\w.-]+)=(?P<value>.+)", re.DOTALL),
    # A whole command, as for `sh -c`.
    re.compile(r"""(?<!\S)(?P<name>--?[\w.-]+)(?:=| +)(['"])(?=(?P<value>(?:(?!\2).)+))"""),
    re.compile(r"""(?<!\S)(?P<name>--?[\w.-]+)(?:=| +(?!-))(?=(?P<value>[^\s'"]+))"""),
)
_IN_A_TEXT = (
    # Connection strings and assignments. A plain `key=value` is more often the description of a log.
    re.compile(r"""(?<![\w.-])(?P<name>[\w.-]+) *= *(?=(?P<value>\{(?:[^}]|\}\})*\}|"[^"]*"|'[^']*'))"""),
    re.compile(r"(?:;|\A(?=.*;)) *(?P<name>\w[\w .-]*)= *(?=(?P<value>[^;\n]+))"),
    re.compile(r"(?<![\w.?&-])(?!key=)(?P<name>[\w.-]+) *= *(?=(?P<value>[^\s;]+))"),
    re.compile(r"(?:(?<![^\s=])[\w.\0-]+:|:thin:\w+/)(?P<value>[^\s/@]+)@(?!sha256:)"),
    # Mappings as in JSON, a header in quotes, and a header on a line of its own.
    re.compile(r"""[{,] *['"]?(?P<name>[\w.-]+)['"]? *: *(?P<value>[^\s'",{}]+)(?= *[,}])"""),
    re.compile(r"""(['"])(?P<name>[\w.-]+)\1\s*:\s*(['"])(?P<value>(?:\\.|(?!\3).)+)"""),
    re.compile(r"""(['"])(?P<name>[\w-]+): *(?=(?P<value>(?:(?!\1).)+))"""),
    re.compile(r"(?:^|=) *(?P<name>[\w-]+): *(?!//)(?=(?P<value>.+))", re.MULTILINE),
    re.compile(r"<(?P<name>[\w.-]+)>(?P<value>[^<]+)</"),
    # Some values show what they are. Twenty letters and digits in a row are no word, though they may be a digest.
    re.compile(
        rf"(?<![\w-])(?P<value>[\w-]*?(?<!{_PLAIN})(?!{_DIGEST})(?={_PLAIN}*\d)(?=\d*[A-Za-z]){_PLAIN}{{20}}[\w-]*)"
    ),
    re.compile(r"\b(?:[Bb]earer +|Basic +(?=\S+[A-Z\d=]))(?P<value>[\w.~+/=-]+)"),
    re.compile(r"(?<![\w-])(?P<value>(?:sk-|gh[pousr]_|github_pat_|glpat-|hf_|xox\w-|AKIA|AIza|eyJ)[\w.-]{16,})"),
    re.compile(r"(?P<value>-----BEGIN [A-Z ]*PRIVATE KEY.+)", re.DOTALL),
)


def stand_in(variable: str) -> str:
    """What `oc.env` gives in place of a variable's value. `oc.decode` takes the quotes off, which shows its use."""
    return f"'{placeholder(variable, is_decoded=True)}'"


class Concealer:
    def __init__(self, not_secret: Collection[str] = (), *, is_resolved: bool = True) -> None:
        """`not_secret` has the names of the keys, flags and variables whose values may be stored."""
        self.not_secret = {name.lstrip("-") for name in not_secret}
        self._is_resolved = is_resolved
        self.variables: set[str] = set()
        """Those that an interpolation reads for a credential."""

    def is_credential(self, name: str, value: object) -> bool:
        return name.lstrip("-") not in self.not_secret and is_credential(name, value)

    def passed_on(self, name: str, value: Any, with_stand_ins: Any) -> Any:
        """Returns the stored form of a field that goes to the user's code or server."""
        return self.conceal(name, self.by_name(name, value, with_stand_ins), in_texts=True)

    def by_name(self, name: str, value: Any, with_stand_ins: Any) -> Any:
        """Returns `value` with a variable's name for whatever came from that variable.

        `with_stand_ins` is the same value, resolved with a `stand_in` for each variable. Where that would not give the
        value back, as for a key that a variable chooses, the value is treated like a typed credential.
        """
        named = with_stand_ins
        if name.lstrip("-") in self.not_secret or repr(named) == repr(value):
            return value
        if isinstance(named, str):
            named = _STAND_IN.sub(lambda found: placeholder(found[1]), named)
        if not isinstance(named, dict | list) and repr(reveal(named, name)) == repr(reveal(value, name)):
            return named
        if isinstance(value, dict):
            named = named if isinstance(named, dict) else {}
            return {key: self.by_name(str(key), each, named.get(key)) for key, each in value.items()}
        if isinstance(value, list):
            named = named if isinstance(named, list) and len(named) == len(value) else [None] * len(value)
            flags = [_FLAG.match(str(each)) or _FLAG.fullmatch(before) for before, each in _after_another(value)]
            names = [flag[0] if flag and flag[0].lstrip("-") in self.not_secret else name for flag in flags]
            return [self.by_name(*each) for each in zip(names, value, named, strict=True)]
        return placeholder_for_typed(name, reveal(value, name))

    def conceal(self, name: str, value: Any, *, in_texts: bool = False) -> Any:
        """Returns `value`, which stands under the key `name`, without its typed credentials.

        Without `in_texts`, only a URL is looked into, so that a pattern such as `token=(.+)` is kept.
        """
        if name in ("prompt", "not_secret") or (name == "tools" and not in_texts):
            return value  # they hold words for a model, or names, whatever those look like
        in_texts = in_texts and name not in self.not_secret
        if isinstance(value, Mapping):
            is_inherited = names_a_credential_itself(name) and name not in self.not_secret
            names = dict.fromkeys(value, name) if is_inherited else _names_in(value)
            return {key: self.conceal(names[key], each, in_texts=in_texts) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return self._listed(name, value) if in_texts else [self.conceal(name, each) for each in value]
        if self.is_credential(name, value):
            return self._hidden(name, value)
        if not isinstance(value, str):
            return value
        value = self._without_defaults(name, value)
        if name == "command" and in_texts:
            return self._command_line(value)
        if name == "host":
            value = self._host(value)
        return self._parts(value, *_IN_A_URL, *_IN_A_TEXT) if in_texts or _URL.fullmatch(value) else value

    def under(self, key: str, value: Any, *, in_texts: bool) -> Any:
        """Conceals the value of a dotted key. Everything under a key such as `password` is a credential."""
        *parents, name = key.split(".")
        heads = (each for each in parents if names_a_credential_itself(each) and each not in self.not_secret)
        return self.conceal(next(heads, name), value, in_texts=in_texts)

    def _masked(self, text: str) -> str:
        if not self._is_resolved:
            text = _INTERPOLATION.sub(lambda found: "\0" * len(found[0]), text)
            if "${" in text or text == "???":  # it is concealed once it is resolved
                return "\0" * len(text)
        return PLACEHOLDER.sub(lambda found: "\0" * len(found[0]), text)

    def _hidden(self, name: str, value: Any) -> Any:
        """Conceals a value that is a credential. Between placeholders, punctuation and a word like Bearer stay."""
        if not isinstance(value, str) or self._masked(value) == value:
            return placeholder_for_typed(name, value)
        value = self._without_defaults(name, value)
        read = _FROM_THE_ENVIRONMENT.findall(value)
        self.variables.update(each for each in read if self.is_credential(name, os.environ.get(each)))
        for found in reversed(list(_TYPED.finditer(self._masked(value)))):
            value = value[: found.start()] + placeholder_for_typed(name, found[0]) + value[found.end() :]
        return value

    def _without_defaults(self, name: str, text: str) -> str:
        """The default in `${oc.env:MY_KEY,abc}` is a typed credential too."""

        def concealed(found: re.Match[str]) -> str:
            before, variable, default = found.groups()
            is_typed = self.is_credential(name, default) or self.is_credential(variable, default)
            return before + placeholder_for_typed(variable, default) if is_typed else found[0]

        return text if self._is_resolved else _DEFAULT.sub(concealed, text)

    def _parts(self, text: str, *patterns: re.Pattern[str]) -> str:
        """Conceals each `value` that a pattern finds, unless the pattern also finds a harmless `name` for it."""
        for pattern in patterns:
            parts, done = [], 0
            for found in pattern.finditer(self._masked(text)):
                name, (start, end) = found.groupdict().get("name"), found.span("value")
                if after_a_variable := re.search(r"""(?<=\0)[\s'"]""", found["value"]):
                    end = start + after_a_variable.start()
                if start >= done and (name is None or self._is_credential_argument(name, text[start:end])):
                    parts += [text[done:start], self._hidden(name or "password", text[start:end])]
                    done = end
            text = "".join([*parts, text[done:]])
        return text

    def _is_credential_argument(self, name: str, text: str) -> bool:
        """A file is pinned by its digest instead."""
        is_a_login = name in ("-u", "--user") and ":" in self._masked(text) and name.lstrip("-") not in self.not_secret
        return (is_a_login or self.is_credential(name, text)) and not os.path.isfile(text)  # noqa: PTH113 (never raises)

    def _listed(self, name: str, values: Sequence[Any]) -> list[Any]:
        """Any list may hold a program's arguments, or a header's name and value."""
        concealed = []
        for previous, value in _after_another(values):
            text = str(value)
            is_of_a_pair = len(values) == 2 and name != "command" and names_a_credential_itself(previous)
            follows_a_flag = (_FLAG.fullmatch(previous) or is_of_a_pair) and not text.startswith("--")
            if follows_a_flag and self._is_credential_argument(previous, text):
                concealed.append(self._hidden(previous, text if name == "command" else value))
            elif isinstance(value, str) and (name == "command" or _FLAG.match(text)):
                concealed.append(self._argument(value))
            else:
                concealed.append(self.conceal(name, value, in_texts=True))
        return concealed

    def _argument(self, text: str) -> str:
        return self._parts(text, *_IN_A_URL, *_IN_AN_ARGUMENT, *_IN_A_TEXT)

    def _command_line(self, line: str) -> str:
        """Where its quoting is too intricate to leave out just the credentials, the whole line counts as one."""
        with contextlib.suppress(ValueError):  # the command's own validation says what is wrong
            arguments = shlex.split(line, posix=os.name == "posix")
            wanted = self._listed("command", arguments)
            if wanted == arguments:
                return line
            if shlex.split(self._argument(line), posix=os.name == "posix") != wanted:
                return str(self._hidden("command", line))
        return self._argument(line)

    def _host(self, host: str) -> str:
        """A gateway takes its key in the path, where it has no name. So only plain words and versions stay there."""
        parts = _HOST.fullmatch(self._parts(host, *_IN_A_URL))
        if parts is None or (not self._is_resolved and "${" in host):
            return host
        concealed = []
        for previous, segment in _after_another(parts["path"].split("/")):
            is_named = is_credential(segment, segment) or (previous.isalpha() and is_credential(previous, segment))
            is_plain = _PLAIN_SEGMENT.fullmatch(segment) or previous == "deployments"
            is_kept = (is_plain and not is_named) or "host" in self.not_secret
            concealed.append(segment if is_kept else self._hidden("host", segment))
        return parts["origin"] + "/".join(concealed) + parts["query"]


def _names_in(mapping: Mapping[Any, Any]) -> dict[Any, str]:
    """Returns the name that each key's value goes by. A header may be given as `{name: X-Api-Key, value: abc}`."""
    names = {key: str(key) for key in mapping}
    by_role = {name.lower(): key for key, name in names.items()}
    label = next((by_role[role] for role in ("name", "header", "key") if role in by_role), None)
    if label is not None and "value" in by_role:
        names[by_role["value"]] = str(mapping[label])
    return names


def _after_another(values: Sequence[Any]) -> list[tuple[str, Any]]:
    """Gives each value with the text of the one before it."""
    return list(zip(["", *map(str, values)], values, strict=False))
