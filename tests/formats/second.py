"""The commands that made the samples in v2/, which between them use every new key."""

from tests.config.support import write_config
from tests.formats.samples import FIRST_VERSIONS
from tests.scripted import Calls
from tests.support import REPOSITORY, own_items, own_pipeline, own_system, run
from tests.tool_loop import ITEMS, PIPELINE, tool_user

V2 = REPOSITORY / "tests/formats/v2"
SUMMARY = """
def compress(text, question, budget, llm, report_usage):
    report_usage(prompt_tokens=30, output_tokens=2, cost=0.5)
    return llm("Shorten: " + text, model="helper").text
"""


def pipeline(server):
    """A tool loop with one malformed call, beside a compressor that asks a second model."""
    server.name, server.by_model["small"] = "scripted", lambda _: "P-17: 482"
    server.reply = lambda text: Calls("find_shelf", '{"part') if text.endswith("P-44 on?") else tool_user(text)
    write_config("model/helper", f"kind: openai\nname: small\nhost: {server.host}\nprice_input: 2\n")
    own_pipeline(PIPELINE, name="loop")
    own_system("summary", SUMMARY, "models: [helper]")
    items = own_items(*(f"{line},hall {at}" for at, line in enumerate(ITEMS)), header="context,question,answer,site")
    return run(*server.model(), "name=pipeline", "system=loop,summary", *items, *FIRST_VERSIONS)


def prompts(server):
    """A holdout with a claim, whose seven questions share one document."""
    server.name, server.reply = "scripted", lambda text: "So.\nAnswer: yes" if "step by step" in text else "no"
    write_config("prompt/few", "system: Be brief.\nexamples: [{context: c, question: q, answer: a}]\n")
    items = own_items(*(f"{'All is well. ' * 16},Is pump {number} well?,yes" for number in range(7)))
    return run(*server.model(), "name=prompts", "prompt=few,step_by_step", "phase=holdout", *items, *FIRST_VERSIONS)


MAKERS = {"pipeline": pipeline, "prompts": prompts}
