"""Recognises a system that was renamed, and a model that is served through another backend.

Studies of the fourth format are verified by these rules, so other rules need another format.
"""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from recbench.formats.ledger import Entry, KnownCode, KnownModel, Subject, model_identity
from recbench.formats.protocol import Protocol

# What hubs and servers add to a model's name, or leave out: its tuning, file type, precision and a version's ".0".
_PACKAGING = re.compile(r"[-_:.](latest|instruct|it|chat|hf|gguf|awq|gptq|(q|f|fp|bf|int)\d\w*)\b|\.0(?![\da-z])")


class Names(NamedTuple):
    """What one holdout knows its models and its user's code by."""

    models: tuple[KnownModel, ...]
    code: tuple[KnownCode, ...]


def names_in(protocol: Protocol, entries: Sequence[Entry] = ()) -> Names:
    """`entries` are the protocol's own. They may have further digests of its code."""
    models = [
        KnownModel(identity=model_identity(protocol, label), name=pin.name, backend=pin.kind)
        for label, pin in protocol.models.items()
    ]
    code = [each for entry in entries for each in entry.code] or [
        KnownCode(system=pin.name, version=pin.version, digests=(pin.code_sha256,))
        for pin in protocol.systems.values()
        if pin.code_sha256
    ]
    return Names(tuple(dict.fromkeys(models)), tuple(dict.fromkeys(code)))


def is_same_model(one: KnownModel, other: KnownModel) -> bool:
    """Each backend has its own digest of the same weights, and some have none. Then the name has to tell."""
    if one.identity == other.identity:
        return True
    digests_tell = one.backend == other.backend and one.identity != one.name and other.identity != other.name
    return not digests_tell and _plain_name(one.name) == _plain_name(other.name)


def with_aliases(entry: Entry, names: Names) -> Entry:
    """Each subject is there again under every name that `names` has for its system and its models."""
    subjects = [alias for subject in entry.subjects for alias in _aliases(subject, entry, names)]
    return entry.model_copy(update={"subjects": tuple(dict.fromkeys(subjects))})


def _aliases(subject: Subject, entry: Entry, names: Names) -> list[Subject]:
    system = (subject.system, subject.version)
    digests = {digest for each in entry.code if (each.system, each.version) == system for digest in each.digests}
    systems = [system, *((own.system, own.version) for own in names.code if digests & set(own.digests))]
    models = [subject.models]
    if len(subject.models) == 1:
        known = [each for each in entry.models if each.identity in subject.models]
        models += [(own.identity,) for own in names.models if any(is_same_model(own, each) for each in known)]
    else:  # a router's candidates
        models.append(tuple(sorted(_own_identity(each, entry, names) for each in subject.models)))
    return [
        subject.model_copy(update={"system": name, "version": version, "models": identities})
        for (name, version), identities in product(systems, models)
    ]


def _own_identity(identity: str, entry: Entry, names: Names) -> str:
    known = [each for each in entry.models if each.identity == identity]
    return next((own.identity for own in names.models for each in known if is_same_model(own, each)), identity)


def _plain_name(name: str) -> str:
    """`ibm-granite/granite-4.0-350m` and `granite4:350m` have the same."""
    bare = _PACKAGING.sub("", name.casefold().rpartition("/")[2]).removeprefix("meta-")
    return "".join(re.findall(r"\d\.\d|[^\W_]", bare)) or name
