"""One study from start to end: pin, freeze, run, assemble, verify."""

import platform
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from recbench.analysis.evidence import Demand, EarlyStop
from recbench.analysis.ledger import Ledger
from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.findings import Findings
from recbench.core.item import Phase
from recbench.engine.assembly import assemble, library_versions, processor_name, write_study
from recbench.engine.caps import Caps, require_prices
from recbench.engine.design import Design, remember
from recbench.engine.opening import check_items, open_items, require_fit_models
from recbench.engine.pinning import pin, pin_again
from recbench.engine.probing import probe_the_judge
from recbench.engine.regression import with_the_baselines_limits
from recbench.engine.resuming import divided_as_before, enter_servers, keep_calls, pin_as_begun, take_over_calls
from recbench.engine.schedule import Job, Scheduler
from recbench.engine.workspace import Workspace
from recbench.files import copy_atomically
from recbench.formats.config import StudyConfig
from recbench.formats.limits import questions_sha256
from recbench.formats.protocol import Protocol, freeze
from recbench.formats.study import Environment, Runtime, StoredStudy
from recbench.process import remove_abandoned_folders, scratch_folder
from recbench.verify.study import verify_study

Launch = Callable[[Job, int, Path], list[list[Runtime]]]
"""Runs the job for each index below a count, with a folder for its logs."""


@dataclass(frozen=True)
class Plan:
    config: StudyConfig
    design: Design
    launcher: str = "basic"
    launch: Launch | None = None
    """None runs every cell in this process, where they share each loaded model."""
    config_files: dict[str, str] = field(default_factory=dict)
    frozen: Protocol | None = None
    command: tuple[str, ...] | None = None
    """The arguments that it was composed from, without credentials."""

    def __post_init__(self) -> None:
        needs_one_process = {
            "policy.stop_early": (self.config.policy.stop_early, "see the other cells' results after each group"),
            "run.max_cost": (self.config.run.max_cost, "know what the other jobs spend"),
            "run.max_tokens": (self.config.run.max_tokens, "know what the other jobs spend"),
        }
        for key, (value, ability) in needs_one_process.items():
            if value and self.launch:
                raise UsageError(
                    f"{key} does not work with the launcher {self.launcher}: it runs each cell as a job of its own, "
                    f"which cannot {ability}.",
                    f"Leave out {key}, or use hydra/launcher=basic.",
                )


@dataclass(frozen=True)
class Finished:
    folder: Path
    study: StoredStudy
    findings: Findings


def run_study(
    plan: Plan,
    on_frozen: Callable[[], None] = lambda: None,
    annotate: Callable[[StoredStudy, Path], StoredStudy] = lambda study, folder: study,
) -> Finished:
    """`on_frozen` is called once it is clear that the study will run.

    `annotate` gets the study with its rows' folder before it is written, and adds what rests on more than its rows.
    """
    config = plan.config
    started, clock = datetime.now(UTC), time.monotonic()
    with _prepared(plan) as (protocol, design, workspace):
        ledger = Ledger(config.paths.protocols)
        servers = enter_servers(protocol, design, workspace, config)
        is_chosen = plan.frozen is not None or "no_errors" in config.gates.model_fields_set
        accepts_errors = is_chosen and not protocol.gates.no_errors
        survey = check_items(protocol, design, workspace.folder, ledger, accepts_errors=accepts_errors)
        caps = Caps(config.run, protocol, workspace) if config.run.max_cost or config.run.max_tokens else None
        planned = survey.planned
        planned.judge_tests = probe_the_judge(protocol, design, workspace, caps)
        open_items(protocol, design, survey, ledger)
        entries = ledger.entries_for(protocol)
        remember(protocol, design.placement())
        on_frozen()
        shutil.rmtree(workspace.cells, ignore_errors=True)  # an earlier run left them
        if plan.launch:
            job = Job(protocol.plain(), design.placement(), workspace)
            by_job = plan.launch(job, len(protocol.cells), workspace.folder / "launcher")
        else:
            demand = EarlyStop(protocol, planned, entries) if protocol.stops_early else Demand()
            by_job = [Scheduler(protocol, design, workspace, caps).run(protocol.cells, demand)]
        environment = Environment(
            started=started.isoformat(timespec="seconds"),
            wall_s=round(time.monotonic() - clock, 3),
            platform=platform.platform(),
            processor=processor_name(),
            launcher=plan.launcher,
            libraries=library_versions(),
            runtimes=tuple(dict.fromkeys(runtime for runtimes in by_job for runtime in runtimes)),
            servers=servers,
            placement={**design.placement(), "run": config.run.hashed_fields()},
            config_files=plan.config_files,
        )
        draft = workspace.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        study = assemble(protocol, design, planned, workspace, environment, entries, draft)
        study = write_study(annotate(study.model_copy(update={"command": plan.command}), draft), draft)
        findings = verify_study(draft, design.code())
        finished = findings.intact and not study.errors_to_retry
        has_every_claim = findings.intact and 0 < len(study.claims) == len(study.comparisons)  # a retry could add none
        # Entered before the study can be read, so that no result is ever seen without it.
        if (finished or has_every_claim) and protocol.phase is Phase.HOLDOUT:
            ledger.complete(study)
        folder = draft.rename(config.paths.outputs / f"{protocol.stem}-{started:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}")
        if protocol.phase is Phase.DEVELOPMENT:  # also after errors, since the user may mend them before a retry
            workspace.forget_steps()
        if finished:
            keep_calls(protocol, workspace, config.paths)
            shutil.rmtree(workspace.folder, ignore_errors=True)
    return Finished(folder, study, findings)


@contextmanager
def _prepared(plan: Plan) -> Iterator[tuple[Protocol, Design, Workspace]]:
    """Freezes the protocol and holds its workspace, which one command uses at a time."""
    config, paths = plan.config, plan.config.paths
    remove_abandoned_folders()
    with scratch_folder() as scratch:
        protocol, design = pinned(plan, scratch)
        require_prices(config.run, protocol)
        require_fit_models(protocol, design)
        locks = paths.outputs / ".locks"
        try:
            for folder in (locks, paths.protocols):
                folder.mkdir(parents=True, exist_ok=True)
        except (NotADirectoryError, FileExistsError, PermissionError) as error:
            raise UsageError(f"{paths.root} cannot hold results: {error.strerror}.", "Set paths.root.") from None
        note(f"Protocol: {freeze(protocol, paths.protocols)}")
        cache = paths.outputs / ".cache" if config.run.cache and protocol.phase is Phase.DEVELOPMENT else None
        workspace = Workspace(
            folder=paths.unfinished / protocol.stem,
            cache=cache,
            # A gate is there to catch changes, also those that no digest shows.
            caches_steps=not config.regression.is_on,
            in_flight=config.run.in_flight,
        )
        with _holding(FileLock(locks / f"{protocol.name}-{questions_sha256(protocol)[:12]}.lock")):
            take_over_calls(protocol, design, workspace, config)
            for source in scratch.glob("sources/*"):
                copy_atomically(source, workspace.folder / source.relative_to(scratch))
            shutil.rmtree(scratch)  # it holds the user's rows, and a kill would leave it there
            yield protocol, design, workspace


def pinned(plan: Plan, folder: Path, *, with_weights: bool = True) -> tuple[Protocol, Design]:
    """Without weights, the protocol is only good for planning."""
    design, config = plan.design, plan.config
    if plan.frozen:
        protocol = pin_again(design, config, folder, plan.frozen)
    elif begun := pin_as_begun(design, config, folder, with_weights=with_weights):
        protocol, design = begun
    else:
        design = with_the_baselines_limits(divided_as_before(design, config), config)
        protocol = pin(design, config, folder, with_weights=with_weights)
    return protocol, design.as_pinned(protocol)


@contextmanager
def _holding(lock: FileLock) -> Iterator[None]:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        note("Another command is running this protocol here. Waiting for it to end.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
