"""The command that made the sample in v4/."""

from tests.engine.doors import doors
from tests.support import REPOSITORY, run

V4 = REPOSITORY / "tests/formats/v4"


def holdout(server):
    """With groups, repeats, prices, and a claim of no worse after an early stop."""
    server.name = "scripted"
    settings = [
        "policy.margin=0.8",
        "policy.stop_early=true",
        "repeats=2",
        "model.temperature=1",
        "model.price_input=2",
    ]
    return run(*doors(server, 6, questions=2), "name=margin", *settings)
