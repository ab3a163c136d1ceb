"""What every backend behind a server has, whether it is shipped or a user's plugin."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import Field, NonNegativeFloat

from recbench.core.errors import Stopped, UsageError
from recbench.core.settings import Local
from recbench.models.base import Compute, Model, Weights

T = TypeVar("T")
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
        now = asked_in_mid_run(self.weights)
        if now.digest != weights.digest:
            raise Stopped(
                f"The digest of {self.name} changed during the run, "
                f"from {str(weights.digest)[:12]} to {str(now.digest)[:12]}.",
                "Restore the model, and the same command resumes.",
            )


def asked_in_mid_run(ask: Callable[[], T]) -> T:
    """A server that is not there is the user's error before a run, and a resumable stop during one."""
    try:
        return ask()
    except UsageError as error:
        raise Stopped(f"The run stopped. {error}", RESUMES) from None
