"""The rule for everything that has versions: a frozen protocol gets the one it pinned, a new study the newest."""

from collections.abc import Collection

from recbench.core.errors import UsageError


def choose_version(subject: str, versions: Collection[str], wanted: str | None) -> str:
    if wanted is None:
        return max(versions, key=int)
    if wanted not in versions:
        raise UsageError(
            f"There is no version {wanted[:40]!r} of {subject}: this release has {', '.join(versions)}.",
            "Use one of those, or upgrade recbench if a later release wrote it.",
        )
    return wanted
