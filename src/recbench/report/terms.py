"""What the report's words mean, for a reader who has never seen recbench."""

from recbench.formats.rows import Cause

CAUSES = {
    Cause.READER_MISSED_CONTEXT: "The model had the whole text, or the part with the answer, and was still wrong.",
    Cause.DROPPED: "Compression dropped the answer, and this system cannot retrieve it.",
    Cause.DID_NOT_ASK: "Compression dropped the answer, and the model did not ask for retrieval.",
    Cause.RETRIEVAL_MISSED: "The model asked for retrieval, and did not get the answer from it.",
    Cause.READER_MISSED_EVIDENCE: "Retrieval brought what was needed, and the model still answered wrongly.",
    Cause.BAD_FORMAT: "The reply was empty or cut off, or had the answer or a request in a form that does not count.",
    Cause.TOKEN_LIMIT: "The reply ended at model.max_new_tokens before it gave an answer.",
    Cause.REFUSAL: "The server marked the reply as a refusal.",
    Cause.EXECUTION_ERROR: "A model call, a compression or a retrieval failed. The item counts as wrong.",
}

CHECKERS = {
    "exact": "the whole reply must be the answer, apart from letter case, quotes and a closing full stop",
    "contains": "the answer must stand in the reply, and not inside a longer word or number",
    "value": "the reply must hold the value as it is written, and no other record's value of that field",
    "number": "the reply's final answer must be that number, without a hedge",
    "choice": "the reply's final answer must be the option's letter",
    "squad": "the reply must have the answer's words and no others, apart from articles and punctuation",
    "f1": "the score is the overlap between the words of the reply and of the answer",
    "regex": "the pattern must match the reply",
    "cve": "the reply's final answer must be that CVE id and no other",
    "arxiv_id": "the reply's final answer must be that arXiv id and no other",
    "one_of": "the reply's final answer must name that candidate and no other",
    "symbol": "the reply's final answer must be that name and no other",
    "sequence_of": "the reply must list each step once, in a valid order",
}

GATES = {
    "complete_matrix": "every cell has a row for every item",
    "no_errors": "no row has an execution error",
    "exact_evidence": "whatever was retrieved is in the source, byte for byte",
    "no_oracle": "retrieval ran only on its declared trigger",
    "raw_accuracy": "the model is accurate enough on the whole text",
}

PHASES = {
    "development": "items for trying things out, which make no claims",
    "holdout": "items that were set aside, the only ones that can make a claim",
}

COLUMNS = {
    "system": "What stands between an item and the model. raw passes the whole text on, and “at 300” is a budget: "
    "the tokens that a compressor may keep.",
    "cell": "One combination of system, model, family, prompt, budget and seed.",
    "family": "A source of items, with its checker.",
    "accuracy": "The share of right replies. In brackets or beside it is its 95% interval.",
    "mean score": "The average of the checker's scores, which run from 0 to 1.",
    "points": "The score minus that of the system in the title, in percentage points. Each item weighs the same.",
    "tokens an item": "All tokens sent and received for one question, over all of its calls.",
    "change": "Those tokens against the system in the title.",
    "exact format": "Replies that are the answer and nothing else.",
    "errors": "Items on which a call or the system failed. They count as wrong.",
    "cost": "At the model's configured prices.",
    "first pass": "Items that were right without retrieval.",
    "retrievals": "Items for which dropped text was fetched again.",
    "recoveries": "Items that were right after a retrieval.",
    "needless": "The model asked for retrieval, though the answer was in sight.",
    "missed": "The answer had been dropped, and the model did not ask.",
    "precision": "The share of requests for retrieval that were needed.",
    "recall": "The share of needed retrievals that the model asked for.",
    "inventions": "The model gave a value for a record that is not there.",
    "active ratio": "The compressed text's tokens over the input's.",
    "effective ratio": "The same, with the retrieved evidence added.",
    "billed ratio": "The same for the context of all calls, so a second call pays for the text again.",
    "input tokens": "Of an item's whole text, on average.",
    "billed tokens": "Of the context in all of an item's calls, on average.",
    "unchanged": "Items whose text the compressor returned as it was.",
    "over budget": "Items whose compressed text is longer than the budget.",
    "reused": "Calls whose reply came from an identical earlier call.",
    "median s": "Seconds for a call, under this run's load. The next column is the 95th percentile.",
    "cached tokens": "Prompt tokens that the provider served from its cache.",
    "completion": "The share of calls that ended by themselves, without an error or the token limit.",
    "routed to": "The model that scored best on the family's calibration items, which are not scored here.",
    "by tool": "Items that a deterministic tool answered, with no model.",
    "hindsight (upper bound)": "Each family's best result, chosen after the fact. It is no system.",
    "margin": "The loss that the test of “no worse” accepts: 0.05 is five points.",
    "n": "Distinct items that both sides ran.",
    "groups": "Questions on one document are a group, and count as one piece of evidence.",
    "a only": "Items on which a scored higher. “b only” counts the reverse.",
    "difference": "The score of a minus that of b, with each group weighing the same, and its interval.",
    "exact p": "How often chance alone would give a result this far from a tie, or from the margin.",
    "adjusted p": "The same, corrected for the number of comparisons. A claim needs it within the threshold.",
    "tokens a/b": "The total tokens of a over those of b.",
}
