"""The example agent records its own traffic on real granite, and recbench replays that export as it is."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.models.granite_as_llama import granite_on_ollama
from tests.support import REPOSITORY, run

pytestmark = pytest.mark.real


@pytest.fixture
def host(tmp_path):
    with granite_on_ollama(tmp_path) as (address, _):
        yield address


def test_the_agent_records_traffic_that_can_be_replayed(host):
    options = ["--host", f"{host}/v1", "--model", "granite", "--conversations", "2", "--seed", "101"]
    subprocess.run([sys.executable, REPOSITORY / "examples/warehouse_agent.py", "week.jsonl", *options], check=True)

    lines = [json.loads(line) for line in Path("week.jsonl").read_text().splitlines()]
    histories = {line["conversation_id"]: line["request"]["messages"] for line in lines}
    actions = [line for line in lines if line["response"]["choices"][0]["message"].get("tool_calls")]
    assert [line["conversation_id"] for line in actions] == ["101-1"] * 4 + ["101-2"] * 4
    assert all(line["response"]["usage"]["prompt_tokens"] > 300 for line in lines)
    for history in histories.values():
        results = [json.loads(message["content"]) for message in history if message["role"] == "tool"]
        [order] = [result for result in results if "order_id" in result]
        [parcel] = [result for result in results if "scans" in result]
        assert parcel["tracking_number"] == order["shipment"]["tracking_number"]  # the user never said it

    model = ["model=openai", f"model.host={host}", "model.name=granite", "model.max_new_tokens=96", "run.in_flight=1"]
    rows = run("family=traffic", "family.path=week.jsonl", "family.holdout_share=0.000001", "system=raw", *model).rows
    assert len(rows) == len(actions)
    assert sum(row["correct"] for row in rows) >= 7  # another state of the server's cache may tip a near tie
