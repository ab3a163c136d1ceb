"""What every backend behind a server has, whether it is shipped or a user's plugin."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import Field, NonNegativeFloat

from recbench.core.errors import Stopped, UsageError
from recbench.core.settings import Local
from recbench.models.base import Compute, Model, Weights

RESUMES = "Recorded calls are kept, and the same command resumes."


class Retrying(Model):
    retries: Local[int] = Field(default=3, ge=0, le=20)
    """Further tries after a connection error, 408, 409 or 5xx. With 0, a 429 stops the run."""
    backoff_s: Local[NonNegativeFloat] = 0.5
    """The first wait before another try. It doubles each time; `Retry-After` can lengthen it."""

    def weights(self) -> Weights:
        """Also serves as the check that the server is alive."""
        return Weights()

    def compute(self) -> Compute:
        return Compute("server", "server", self.kind)

    def confirm(self, weights: Weights) -> None:
        """Stops the run, resumably, unless the server is still there with the same weights."""
        with in_mid_run():
            now = self.weights()
        require_same_digest(self.name, weights, now)


def require_same_digest(name: str, pinned: Weights, now: Weights) -> None:
    if now.digest != pinned.digest:
        raise Stopped(
            f"The digest of {name} changed during the run, from {str(pinned.digest)[:12]} to {str(now.digest)[:12]}.",
            "Restore the model, and the same command resumes.",
        )


@contextmanager
def in_mid_run() -> Iterator[None]:
    """A server that is not there is the user's error before a run, and a resumable stop during one."""
    try:
        yield
    except UsageError as error:
        raise Stopped(f"The run stopped. {error}", RESUMES) from None
