"""Where a study ran."""

import contextlib
import platform
from importlib import metadata
from pathlib import Path

import recbench

_LIBRARIES = ("bm25s", "hydra-core", "ollama", "scipy", "tiktoken", "torch", "transformers", "vllm")


def library_versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "recbench": recbench.__version__}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def processor_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
