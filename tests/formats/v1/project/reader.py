"""A user's backend that reads by rule. Its habits give every cause of a miss, and the checker's doubtful cases."""

import re

from recbench.plugins import Served, Weights, answered

HABITS = {
    "mailer": "0",
    "archive": "7",
    "search": "It is either {} or 1.",
    "ledger": "{} million",
    "gateway": "more than {}",
    "backup": "The answer is {}.",
}


class Reader(Served):
    polite: bool = False

    def weights(self):
        return Weights("5" * 64, {"parameters": "0M"})

    def complete(self, prompt):
        if doubling := re.search(r"x is (\d+)", prompt):
            reply = str(2 * int(doubling[1]))
            return answered(f"{reply}, thank you" if self.polite else reply)
        context, _, question = prompt.rpartition("Question:")
        service = re.search(r"code of (\w+)", question)[1]
        found = re.search(rf"{service} \D*(\d+)", context)
        if service == "cache" and found:
            return answered("0")
        if not found and service != "archive":
            return answered("RETRIEVE")
        return answered(HABITS.get(service, "{}").format(found and found[1]), prompt_tokens=50, output_tokens=2)
