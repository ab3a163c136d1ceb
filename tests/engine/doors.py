"""A workload whose outcome a test can set: `truncate` keeps a document's code unless the document is lost."""

import re

from tests.support import own_items

FILLER = "All is quiet here. " * 12


def read_the_code(prompt):
    found = re.search(r"code (\d+)", prompt)
    return found[1] if found else "unknown"


def door_rows(documents, questions=1, lost=lambda number: False):
    rows = []
    for number in range(documents):
        fact = f"code {1000 + number}. "
        text = f"Door {number}. " + (FILLER + fact + FILLER if lost(number) else fact + FILLER * 2)
        rows += [f"{text.strip()},Question {each} on door {number}?,{1000 + number}" for each in range(questions)]
    return rows


def doors(server, documents, questions=1, lost=lambda number: False):
    """The overrides of a holdout of raw and truncate."""
    server.reply = read_the_code
    items = own_items(*door_rows(documents, questions, lost))
    return [*server.model(), *items, "system=raw,truncate", "budget=30", "phase=holdout"]


def only_comparison(outcome):
    [comparison] = outcome.study["comparisons"]
    return comparison
