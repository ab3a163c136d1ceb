"""Decides which compressors share their compressions, and with which other studies."""

from recbench.core.hashing import sha256_json
from recbench.core.secrets.placeholders import possible_settings_in
from recbench.engine.workspace import Workspace
from recbench.formats.protocol import Protocol, SystemPin
from recbench.systems.base import System
from recbench.systems.isolated import Isolated
from recbench.systems.shared import SharedCompressions
from recbench.systems.worker import Worker
from recbench.systems.worker_pool import WorkerPool


class Sharing:
    def __init__(self, protocol: Protocol, workspace: Workspace) -> None:
        self._protocol, self._workspace = protocol, workspace
        self._shared: dict[str, SharedCompressions] = {}
        """By their `system_sha256`, which systems that differ only in their trigger have in common."""
        self._pools: dict[tuple[Worker, int], WorkerPool] = {}
        """Cells that differ in options or budget have the same processes."""

    def workers(self) -> int:
        return sum(pool.size for pool in self._pools.values())

    def of(self, label: str, system: System) -> SharedCompressions | None:
        """None for a compressor that takes `llm`: each of its rows has to hold its calls."""
        pin = self._protocol.systems[label]
        if not isinstance(system, Isolated) or system.plugin or pin.behaviour.writes_requests:
            return None
        shared = self._share(label, pin, system)
        return self._shared.setdefault(shared.system_sha256, shared)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def _share(self, label: str, pin: SystemPin, system: Isolated) -> SharedCompressions:
        worker, size = system.worker(), system.worker_count()
        pool = self._pools.setdefault((worker, size), WorkerPool(worker, size))
        settings = {key: value for key, value in pin.settings.items() if key not in ("timeout_s", "trigger")}
        identity: list[object] = [pin.name, settings, pin.version, pin.code_sha256, unpinned_sha256(system)]
        folder, notice = self._workspace.compressions / "shared", None
        if self._workspace.cache and not _unpinned_settings(system):
            folder = self._workspace.cache / "compressions"
            program = system.local_fields().get("command")  # the pin leaves out a command's interpreter
            identity += [system.hello().get("imports"), program]
            notice = f"Reusing compressions of {label} from an earlier run. run.cache=false makes them anew."
        return SharedCompressions(folder, sha256_json(identity), pool, pin.behaviour.trigger != "never", notice)


def unpinned_sha256(system: System) -> str:
    """Four digits, which give no password away."""
    return sha256_json(_unpinned_settings(system))[:4]


def _unpinned_settings(system: System) -> list[str]:
    """A setting that was taken for a credential is not in the protocol, and may have changed."""
    return possible_settings_in([system.hashed_fields(), system.local_fields()])
