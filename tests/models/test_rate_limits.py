import time

import pytest

from tests.scripted import Raw, error
from tests.support import journaled, run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["openai", "ollama"])
def test_a_spell_of_429_slows_every_call_and_costs_no_row(server, kind):
    """The spell is 3,000 first pauses long. A minute is 120 of the default ones."""
    refused = []

    def reply(_):
        if len(server.requests) > 20 and (not refused or time.monotonic() - refused[0] < 3):
            refused.append(time.monotonic())
            return error(429, "slow down")
        return "1"

    server.reply = reply
    outcome = run(*server.model(kind), "family=arithmetic", "family.n=200")
    assert outcome.summary["raw"]["failed_attempts"] == len(refused) <= 8 * 12
    assert "all calls wait: HTTP 429: slow down" in outcome.err


def test_one_429_holds_back_the_other_calls(server):
    times = []

    def reply(_):
        times.append(time.monotonic())
        if len(times) == 1:
            return Raw(429, headers={"retry-after-ms": "1500", "retry-after": "0"})
        time.sleep(0.5)
        return "1"

    server.reply = reply
    run(*server.model(), "family=arithmetic", "family.n=4", "run.in_flight=2")
    assert times[2] - times[0] >= 1.5


@pytest.mark.parametrize(
    ("headers", "override"),
    [({}, "model.rate_limit_wait_s=0.2"), ({}, "model.retries=0"), ({"Retry-After": "86400"}, "model.retries=3")],
)
def test_a_rate_limit_that_does_not_end_stops_the_run_without_zeros(server, headers, override):
    server.reply = lambda _: "1" if len(server.requests) <= 3 else Raw(429, headers=headers)
    command = [*server.model(), "family=arithmetic", "family.n=9", "run.in_flight=1", override]
    assert "goes on limiting the rate" in run(*command, code=1).err
    assert [record["answer"]["error"] for record in journaled()] == [None] * 3
