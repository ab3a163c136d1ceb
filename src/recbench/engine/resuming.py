"""Decides what a run takes over from earlier ones, before it makes a call."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from recbench.analysis.ledger import Ledger
from recbench.components import PLUGIN, component_class
from recbench.console import collected_notices, note
from recbench.core.errors import UsageError
from recbench.core.item import Phase, Task
from recbench.core.secrets import possible_settings_in, settings_mark
from recbench.data.base import Family
from recbench.data.records import Records, ThirdRecords
from recbench.engine.design import Design, remembered
from recbench.engine.pinning import pin
from recbench.engine.workspace import KnownServer, Notes, Workspace
from recbench.files import copy_atomically
from recbench.formats.config import Paths, StudyConfig
from recbench.formats.ledger import item_hash, older_hashes
from recbench.formats.limits import checkers_of, design_sha256, questions_sha256
from recbench.formats.protocol import NO_LIST, PRICES, ModelPin, Protocol, frozen_as
from recbench.formats.released.studies import released_defaults
from recbench.formats.store import STEPS, Store
from recbench.formats.study import Server
from recbench.models.defaults import room_for_a_reply, with_defaults
from recbench.systems.steps import copy_failures, copy_files

_EARLIER_DIVISIONS = {
    "2": "row by row, and that division is kept. So a document can be in both phases",
    "3": "by exact documents, and that division is kept. So near-duplicates of a document count as separate evidence, "
    "and can be in both phases",
}
"""The versions of `records` that `holdout_share` divides in another way. The first version divides as the second."""


def pin_as_begun(
    design: Design, config: StudyConfig, folder: Path, *, with_weights: bool = True
) -> tuple[Protocol, Design] | None:
    """A command that began a study before an upgrade goes on with it, with the versions and defaults that it had.

    With newer ones it would be another protocol, whose calls would be paid again and whose items would be used.
    Returns None for any other command.
    """
    candidates: dict[str, tuple[Design, StudyConfig, set[str]]] = {}
    for earlier in reversed(_begun_protocols(config)):
        if (earlier.phase, earlier.cells) == (config.phase, design.cells):
            with contextlib.suppress(UsageError):  # the command needs what those versions lack, so it is another
                older, kept = _as_begun(design, earlier)
                own_config = config
                if earlier.gates.no_errors and "no_errors" not in config.gates.model_fields_set:
                    own_config = config.model_copy(
                        update={"gates": config.gates.model_copy(update={"no_errors": True})}
                    )
                    kept.append("gates.no_errors=true")
                candidates.setdefault(", ".join(kept), (older, own_config, set()))[2].add(design_sha256(earlier))
    for changes in sorted(candidates, key=bool) if any(candidates) else ():  # the command as it stands comes first
        older, own_config, designs = candidates[changes]
        protocol = None
        with contextlib.suppress(UsageError), collected_notices() as notices:
            protocol = pin(older, own_config, folder, with_weights=with_weights)
        if protocol and design_sha256(protocol) in designs:
            for text in notices + ([f"Notice: this study keeps what it was begun with: {changes}."] if changes else []):
                note(text)
            return protocol, older
    return None


def _as_begun(design: Design, earlier: Protocol) -> tuple[Design, list[str]]:
    """Returns the design with what `earlier` chose wherever the command is silent, and words for what that changes."""
    families, models, systems, kept = dict(design.families), dict(design.models), dict(design.systems), []
    placement = remembered(earlier)
    groups: list[tuple[Any, Any]] = [(families, earlier.families), (models, earlier.models), (systems, earlier.systems)]
    for parts, pins in groups:
        for label in parts.keys() & pins.keys():
            part = parts[label]
            parts[label] = part.as_stored(pins[label].settings | placement.get(f"{part.GROUP}/{label}", {}))
            if parts[label] is not part:
                kept.append(f"the stored values of {label}, which may be credentials")
    for label in systems.keys() & earlier.systems.keys():
        system = systems[label]
        systems[label] = system.as_pinned(earlier.systems[label])
        if systems[label] is not system:
            kept.append(f"the earlier requests of {label}")
    for label in families.keys() & earlier.families.keys():
        family, stored = families[label], earlier.families[label]
        if (stored.version, stored.checker_version) != (family.VERSION, family.used_checker_version()):
            families[label] = _in_versions(family, stored.version, stored.checker_version)
            kept.append(f"version {stored.version} of {label} and {stored.checker_version} of its checker")
    for label in models.keys() & earlier.models.keys():
        model, pinned = models[label], earlier.models[label]
        chosen = released_defaults(earlier, label)
        limit, window = (int(str(pinned.settings[key])) for key in ("max_new_tokens", "context_tokens"))
        if limit == room_for_a_reply(window) < model.max_new_tokens:  # a larger window must not make another study
            chosen["max_new_tokens"] = limit
        unset = chosen.keys() - model.model_fields_set
        kept += [f"model.{key}={chosen[key]}" for key in unset]
        is_listed = pinned.prices.price_list not in (None, NO_LIST)
        if (is_listed or (unset and not pinned.is_priced)) and model.model_fields_set.isdisjoint(PRICES):
            chosen |= dict(pinned.prices)
            if is_listed:  # a later list may have other prices and another window
                chosen["context_tokens"] = window
                kept.append(f"the prices of {label} in {earlier.stem}")
        models[label] = with_defaults(model, chosen)
    return replace(design, families=families, models=models, systems=systems), sorted(set(kept))


def divided_as_before(design: Design, config: StudyConfig) -> Design:
    """A file that an earlier version divided stays so divided, or development's items would move into the holdout."""
    families = dict(design.families)
    for label, family in design.families.items():
        is_divided_anew = isinstance(family, Records) and family.holdout_share and not family.items_version
        if is_divided_anew and (older := _as_first_divided(family, config)):
            note(
                f"Notice: an earlier study divided the file of {label} {_EARLIER_DIVISIONS[older.VERSION]}. "
                f"To keep each on one side, pass family.items_version={Records.VERSION} with a new file."
            )
            families[label] = older
    return replace(design, families=families)


def _as_first_divided(family: Family, config: StudyConfig) -> Family | None:
    ledger = Ledger(config.paths.protocols)
    at_stake: dict[tuple[str, Phase], set[str]] = {}
    for entry in ledger.entries():
        protocol = frozen_as(entry.stem, config.paths.protocols) if entry.event in ("developed", "opened") else None
        if protocol is None:
            continue
        versions = {each.version for each in protocol.families.values() if each.settings.get("holdout_share")}
        for version in sorted({"2" if each == "1" else each for each in versions} & _EARLIER_DIVISIONS.keys()):
            older, key = _in_versions(family, version, family.used_checker_version()), (version, protocol.phase)
            if key not in at_stake:
                at_stake[key] = set()
                with contextlib.suppress(UsageError):  # a version that cannot read the file has not divided it
                    at_stake[key] = _item_hashes(older, protocol.phase)
                if isinstance(older, ThirdRecords):  # the newest version leaves many files divided as this one does
                    at_stake[key] -= _item_hashes(family, protocol.phase)
            if ledger.has_used(entry, at_stake[key]):
                return older
    return None


def _item_hashes(family: Family, phase: Phase) -> set[str]:
    with collected_notices():  # the file's warnings come when it is pinned
        records = family.source_with_optional_contexts(phase) or ()
        tasks = (Task(record["context"], record["question"]) for record in records)
        return {each for task in tasks for each in (item_hash(task), *older_hashes(task))}


def _begun_protocols(config: StudyConfig) -> list[Protocol]:
    paths = config.paths
    stems = [folder.name for folder in sorted(paths.unfinished.glob(f"{config.name}-*"))]
    if config.phase is Phase.HOLDOUT:
        entries = Ledger(paths.protocols).entries()
        stems += [entry.stem for entry in entries if entry.event == "opened" and entry.name == config.name]
    return [protocol for stem in dict.fromkeys(stems) if (protocol := frozen_as(stem, paths.protocols))]


def _in_versions(family: Family, items_version: str, checker_version: str) -> Family:
    """A version that the command names stays."""
    values = {**family.hashed_fields(), **family.local_fields()}
    if family.has_default_prompt:  # each version has its own
        del values["prompt"]
    values["checker_version"] = family.checker_version or checker_version
    if family.kind != PLUGIN:
        values["items_version"] = family.items_version or items_version
    return component_class(Family, values).parse(values, Family.GROUP)


def take_over_calls(protocol: Protocol, design: Design, workspace: Workspace, config: StudyConfig) -> None:
    """Takes the records of protocols that differ only in limits and prices, or in development in their checker."""
    paths = config.paths
    workspace.migrate()
    for earlier, source in _alike(protocol, paths.unfinished, paths):
        _copy_records(earlier, source, protocol, workspace)
        shutil.rmtree(source.folder)
    if workspace.journal.exists():
        note("Resuming from the journal of an unfinished run.")
        if protocol.phase is Phase.DEVELOPMENT and (steps := workspace.journal / STEPS).exists():
            note(f"It keeps that run's compressions. If you have changed what a compressor reads, delete {steps}.")
        return
    if protocol.phase is Phase.DEVELOPMENT:
        if workspace.cache:
            _take_over_for_another_checker(protocol, design, workspace, paths)
        return
    if (first_run := Workspace(paths.finished / protocol.stem)).folder.exists():  # a replication does all else anew
        copy_failures(first_run.journal / STEPS, workspace.journal / STEPS)
    elif finished := next(_alike(protocol, paths.finished, paths), None):
        earlier, source = finished
        source.migrate()
        _servers(earlier, design, source, config)  # another host is refused before anything is copied
        _copy_records(earlier, source, protocol, workspace)


def keep_calls(protocol: Protocol, workspace: Workspace, paths: Paths) -> None:
    """Keeps the calls so that a rerun with new prices, or in development any later study, can reuse them."""
    target = paths.finished / protocol.stem
    if protocol.phase is Phase.HOLDOUT:
        workspace.keep_records_in(target)
    elif workspace.cache:
        for model in protocol.models.values():
            if model.digest and (folder := workspace.calls(model)).exists():
                shutil.copytree(folder, workspace.cache / folder.name, copy_function=shutil.move, dirs_exist_ok=True)
        if any(Store(workspace.calls(pin)).files() for pin in protocol.models.values()):  # of weights without a digest
            for folder in [target, *(source.folder for _, source in _alike(protocol, paths.finished, paths))]:
                shutil.rmtree(folder, ignore_errors=True)
            workspace.keep_records_in(target)


def _take_over_for_another_checker(protocol: Protocol, design: Design, workspace: Workspace, paths: Paths) -> None:
    """Reuses the last run's replies if only the checker changed. A model without a digest must be on the same host."""
    if any(possible_settings_in(pin.settings) for pin in protocol.answering.values()):
        return  # a setting that was taken for a credential is not in the pin, and may have changed
    hosts = {(label, model.address_sha256) for label, model in design.answering.items() if model.address_sha256}
    for earlier, source in _alike(protocol, paths.finished, paths):
        notes = source.read_notes()
        known = [each for each in notes.servers if each.server.model != earlier.judge] if notes else []
        earlier_hosts = {(each.server.model, each.address_sha256) for each in known} if notes else None
        if checkers_of(earlier) != checkers_of(protocol) and earlier_hosts == hosts:
            source.migrate()
            source.forget_steps()  # a release kept them
            _copy_records(earlier, source, protocol, workspace)


def enter_servers(protocol: Protocol, design: Design, workspace: Workspace, config: StudyConfig) -> tuple[Server, ...]:
    """Gives every server that the study's replies will have come from."""
    known = _servers(protocol, design, workspace, config)
    parts = (*design.models.values(), *design.systems.values(), *design.families.values())
    mark = settings_mark([part.passed_on_fields() for part in parts])
    notes = workspace.read_notes()
    if protocol.phase is Phase.HOLDOUT and notes and notes.settings_mark not in ("", mark):
        raise UsageError(
            "A value that the protocol has only by its variable's name has changed since this holdout was opened.",
            f"Set it back. If it is only a new credential, delete {workspace.folder} to start the holdout again.",
        )
    workspace.write_notes(Notes(design_sha256=questions_sha256(protocol), servers=known, settings_mark=mark))
    return tuple(each.server for each in known)


def _servers(protocol: Protocol, design: Design, workspace: Workspace, config: StudyConfig) -> tuple[KnownServer, ...]:
    notes = workspace.read_notes()
    known: list[KnownServer] = []
    for label, model in design.models.items():
        with design.speaking_of(label):
            facts = model.server()
        if facts is None:
            continue
        server = Server(model=label, host=facts.origin, version=facts.version)
        now = KnownServer(server=server, address_sha256=facts.address_sha256)
        earlier = [each for each in notes.servers if each.server.model == label] if notes else []
        if now not in earlier and not _has_replies(workspace, protocol.models[label]):
            earlier = []
        elif protocol.models[label].digest is None and not config.run.allow_new_host:
            with design.speaking_of(label):
                _require_known_host(now, earlier, workspace)
        known += dict.fromkeys([*earlier, now])
    return tuple(known)


def _has_replies(workspace: Workspace, model: ModelPin) -> bool:
    return any(record["reply"]["error"] is None for record in Store(workspace.calls(model)))


def _require_known_host(now: KnownServer, earlier: list[KnownServer], workspace: Workspace) -> None:
    label = now.server.model
    if not earlier:
        note(f"Warning: the journal does not say which server answered for {label}. Now {now.server.host} does.")
    elif now.address_sha256 not in [each.address_sha256 for each in earlier]:
        raise UsageError(
            f"The recorded replies of {label} came from {earlier[-1].server.host}, and model.host is now another "
            "address. No digest shows that it serves the same weights.",
            f"Set model.host back. To mix the two, pass run.allow_new_host=true. "
            f"To start again, delete {workspace.folder}.",
        )


def _alike(protocol: Protocol, parent: Path, paths: Paths) -> Iterator[tuple[Protocol, Workspace]]:
    """Yields the workspaces in `parent` whose protocols ask the models the same as this one."""
    questions = questions_sha256(protocol)
    for folder in sorted(parent.glob(f"{protocol.name}-*")):
        source = Workspace(folder)
        if folder.name == protocol.stem or not source.journal.exists():
            continue
        notes = source.read_notes()
        if notes is None or notes.design_sha256 == questions:
            earlier = frozen_as(folder.name, paths.protocols)
            if earlier and questions_sha256(earlier) == questions:
                yield earlier, source


def _copy_records(earlier: Protocol, source: Workspace, protocol: Protocol, workspace: Workspace) -> None:
    has_same_checker = checkers_of(earlier) == checkers_of(protocol)
    models = earlier.models if has_same_checker else earlier.answering  # another judge has the same label
    differences = "limits or prices" if has_same_checker else "its checker"
    note(f"Taking over the recorded calls of {earlier.stem}, which differs only in {differences}.")
    if notes := source.read_notes():
        own = workspace.read_notes()
        taken = [each for each in notes.servers if each.server.model in models]
        servers = tuple(dict.fromkeys([*taken, *(own.servers if own else ())]))
        workspace.write_notes(notes.model_copy(update={"servers": servers}))
    source.migrate()
    # The copy is made aside, since the next run would take a journal that a kill left half copied for a whole one.
    draft = Workspace(workspace.folder / "draft")
    shutil.rmtree(draft.folder, ignore_errors=True)
    draft.journal.mkdir(parents=True)
    if (source.journal / STEPS).exists():
        copy_files(source.journal / STEPS, draft.journal / STEPS)
    for label, model in models.items():  # a store is named after settings that include the limits
        for path in Store(source.calls(model)).files():
            copy_atomically(path, draft.calls(protocol.models[label]) / path.name)
    if workspace.journal.exists():
        shutil.copytree(draft.journal, workspace.journal, symlinks=True, copy_function=os.replace, dirs_exist_ok=True)
    else:
        draft.journal.rename(workspace.journal)
