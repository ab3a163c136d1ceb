"""The rules of each study format, and the upgrades by which a released study is read as a current one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from recbench.core.findings import Findings
from recbench.core.item import NOT_FOUND
from recbench.core.prompt import DEFAULT_PROMPT
from recbench.formats.money import change, interval_of_change
from recbench.formats.protocol import PROTOCOL_FORMATS, Cell, Protocol
from recbench.formats.sides import (
    DOCUMENTS_ONLY,
    against_the_threshold,
    described,
    side,
    signed_points,
    system_with_model,
)
from recbench.formats.study import Claim, Comparison, Environment, StoredStudy, Summary
from recbench.formats.wording import GROUPS_ALIKE, WORDING, Sentences, about_devices, about_few_items
from recbench.tokens import count_tokens

Json = dict[str, Any]
_FIRST_CAUSES = (
    *("execution_error", "bad_format", "did_not_ask", "retrieval_missed"),
    *("reader_missed_context", "reader_missed_evidence"),
)


class NotItsFormat(Exception):
    """A stored value names a released format, and has another shape."""


class Rules:
    """The rules of the current format. A released format overrides those in which it differs."""

    WORDINGS: ClassVar[tuple[str, ...]] = (WORDING,)
    SENTENCES: ClassVar[type[Sentences]] = Sentences
    PROTOCOLS: ClassVar[tuple[str, ...]] = PROTOCOL_FORMATS
    UNRECORDED: ClassVar[tuple[str, ...]] = ()
    """The figures of summaries and comparisons that it does not have, and that are null when it is read."""
    RETIRED: ClassVar[tuple[str, ...]] = ()
    """The figures of its summaries that are no longer derived, and that `check_own_figures` checks."""
    KNOWS_GROUPS: ClassVar[bool] = True
    """False for a format from before groups, graded scores, and the ledger's aliases for systems and models."""
    KNOWS_THE_BILL: ClassVar[bool] = True
    """False for a format whose tokens are those of the text, and whose money has the cache that the server reported."""
    KNOWS_THE_HORIZON: ClassVar[bool] = True
    """False for a format that weighed groups alike, bet at fixed stakes, and had no chance level."""
    CAUSES: ClassVar[tuple[str, ...]] = (*_FIRST_CAUSES, "dropped", "token_limit", "refusal")
    """Every study of this format knew these causes, so it cannot leave one out."""

    def upgrade(self, study: Json) -> Json:
        return study

    def upgrade_row(self, row: Json, protocol: Protocol) -> Json:
        return row

    def check_own_figures(self, stored: Json, rows: Iterable[Json], study: StoredStudy, findings: Findings) -> None:
        """Checks the stored figures that `upgrade` leaves out, and warns of what this format did not test."""


class FifthSentences(Sentences):
    UNKNOWN = (
        "replies that ended at the token limit with no answer could have decided it; "
        "raise model.max_new_tokens, or set model.thinking=false"
    )

    def claim(self, claim: Claim, result: Comparison) -> str:
        a, b = self.protocol.sides(self.protocol.comparisons[claim.comparison])
        subject, other = (a, b) if claim.subject == result.a else (b, a)
        bill = self._about_the_bill(result, a, b)
        if result.method == "mcnemar" and result.confidence == 0.95:
            sentences = [self._right_more_often(claim, result, subject, other), *bill]
        else:
            sentences = [self._finding(claim, result, subject, other), *bill, *_about_weights(claim, result)]
        if result.documents_only:
            sentences.append(DOCUMENTS_ONLY)
        return " ".join(sentences)

    def _right_more_often(self, claim: Claim, result: Comparison, subject: list[Cell], other: list[Cell]) -> str:
        return (
            f"On {_items(result, subject)}, {self.side(subject[0], other[0])} was right more often than "
            f"{self.side(other[0], subject[0])}, by {claim.difference * 100:.1f} points (95% interval "
            f"{claim.low * 100:.1f} to {claim.high * 100:.1f}; "
            f"adjusted exact p = {against_the_threshold(result, result.p_adjusted)})."
        )

    def _finding(self, claim: Claim, result: Comparison, subject: list[Cell], other: list[Cell]) -> str:
        scores = [result.a_score or 0.0, result.b_score or 0.0]
        own, others = scores if claim.subject == result.a else reversed(scores)
        figures = (
            f"{own:.1%} against {others:.1%}, a difference of {signed_points(claim.difference)} points "
            f"({result.confidence * 100:g}% interval {signed_points(claim.low)} to {signed_points(claim.high)}; "
            f"adjusted p = {against_the_threshold(result, result.p_adjusted)})"
        )
        sample = _items(result, subject)
        if result.groups != result.n:
            sample += f" in {result.groups} groups"
        if self.protocol.repeats > 1:
            sample += f", each asked {self.protocol.repeats} times"
        if result.stopped_early:
            sample += f" (stopped early, after {result.groups} of {result.planned_groups} groups)"
        start, second = f"On {sample}, {self.side(subject[0], other[0])}", self.side(other[0], subject[0])
        if result.margin is None:
            return f"{start} scored higher than {second}: {figures}."
        return (
            f"{start} was no worse than {second} within a margin of {result.margin * 100:g} points"
            f"{_token_saving(result)}. It scored {figures}."
        )

    def side(self, cell: Cell, rival: Cell) -> str:
        return side(self.protocol, cell, rival)

    def about_weights(self) -> str:
        return GROUPS_ALIKE

    def _about_the_bill(self, result: Comparison, a: list[Cell], b: list[Cell]) -> list[str]:
        if result.margin is None or not (result.a_cost and result.b_cost):
            return []
        if free := self.protocol.unpriced([*a, *b]):
            return [f"The money is not compared, since no price is set for {', '.join(free)}."]
        growth = result.a_cost / result.b_cost - 1
        return [
            f"At the configured prices these items cost {result.a_cost:.4g} against {result.b_cost:.4g}, "
            f"which is {abs(growth):.1%} {'more' if growth > 0 else 'less'}."
        ]

    def about_billing(self, summary: Sequence[Summary]) -> list[str]:
        return []


def _items(result: Comparison, cells: Sequence[Cell]) -> str:
    return f"{result.n} held-out items of {', '.join(dict.fromkeys(cell.family for cell in cells))}"


def _about_weights(claim: Claim, result: Comparison) -> list[str]:
    if result.groups == result.n:
        return []
    by_item = signed_points((result.item_difference or 0.0) * (1 if claim.subject == result.a else -1))
    if by_item == signed_points(claim.difference):
        return ["Each group weighs the same."]
    return [f"Each group weighs the same. Weighted by items the difference is {by_item} points, which is not tested."]


def _token_saving(result: Comparison) -> str:
    if (ratio := result.token_ratio) is None:
        return ""
    interval = interval_of_change(ratio, result.token_ratio_low, result.token_ratio_high, result.confidence)
    return f", with {change(ratio, 'fewer')} tokens{interval}"


_NEWER_IN_A_SUMMARY = (
    "cost_without_cache",
    "estimated",
    "cut_prompts",
    "answered_by",
    "chance_level",
    "own_failures",
    "unknown",
)
_NEWER_IN_A_COMPARISON = (
    *("a_cost_without_cache", "b_cost_without_cache", "cost_ratio_low", "cost_ratio_high", "is_estimated"),
    *(
        "planned_items",
        "largest_group",
        "a_unknown",
        "b_unknown",
        "level",
        "mean_stake",
        "chance_level",
        "billed_items",
    ),
)


class FifthRules(Rules):
    """Release 3ddb1c2 wrote study v5, which lacks the command, counts tokens in the text, and has an older test."""

    WORDINGS: ClassVar[tuple[str, ...]] = ("5", "6")
    SENTENCES: ClassVar[type[Sentences]] = FifthSentences
    PROTOCOLS = PROTOCOL_FORMATS[:4]
    UNRECORDED: ClassVar[tuple[str, ...]] = (*_NEWER_IN_A_SUMMARY, *_NEWER_IN_A_COMPARISON)
    RETIRED = ("inventions",)
    KNOWS_THE_BILL = KNOWS_THE_HORIZON = False

    def upgrade(self, study: Json) -> Json:
        of_a_summary, of_a_comparison = dict.fromkeys(_NEWER_IN_A_SUMMARY), dict.fromkeys(_NEWER_IN_A_COMPARISON)
        return _with_keys(study, command=None, next_step=None, regressions=None) | {
            "summary": [
                _with_keys(each, **of_a_summary, text_tokens=each["total_tokens"]) for each in study["summary"]
            ],
            "comparisons": [_with_keys(each, **of_a_comparison, weigh="groups") for each in study["comparisons"]],
            "routing": [
                each | {"evidence": list(map(_with_text_tokens, each["evidence"]))} for each in study["routing"]
            ],
        }

    def upgrade_row(self, row: Json, protocol: Protocol) -> Json:
        return _with_text_tokens(row)

    def check_own_figures(self, stored: Json, rows: Iterable[Json], study: StoredStudy, findings: Findings) -> None:
        counts = Counter(row["cell"] for row in rows if _is_an_invention(row))
        for index, entry in enumerate(stored["summary"]):
            findings.expect("study.json", entry, {"inventions": counts[entry["cell"]]}, f"summary.{index}.")


class FirstSentences(FifthSentences):
    def already_used(self, protocol_sha256: str) -> str:
        return f"{super().already_used(protocol_sha256)}; pass a fresh seed, or for a file, rows that were never used"

    def side(self, cell: Cell, rival: Cell) -> str:
        return system_with_model(self.protocol, cell, has_budget=self.protocol.behaviour(cell).takes != "nothing")

    def models_named(self) -> list[str]:
        return list(map(described, self.protocol.models.values()))

    def about_evidence(self, summary: Sequence[Summary]) -> list[str]:
        return about_few_items(min(family.n for family in self.protocol.families.values()))

    def about_systems(self, summary: Sequence[Summary]) -> list[str]:
        return [
            f"{label} retrieves for every item, so it measures the store and not the reader's judgement."
            for label, pin in self.protocol.systems.items()
            if pin.behaviour.trigger == "always"
        ]

    def about_hardware(self, environment: Environment) -> list[str]:
        return about_devices(environment.runtimes)


_UNRECORDED_IN_A_SUMMARY = (
    *("groups", "total_tokens", "misses_at_limit", "cached_tokens", "reasoning_tokens"),
    *("input_tokens", "active_tokens", "effective_tokens", "needless_retrievals", "missed_retrievals"),
)
_UNRECORDED_IN_A_COMPARISON = (
    *("groups", "planned_groups", "documents_only", "p_if_answered", "a_score", "b_score", "item_difference"),
    *("mean_square", "a_cost", "b_cost", "token_ratio", "token_ratio_low", "token_ratio_high"),
)
_BY_ITS_OWN_RULE = ("over_budget", "retrieval_precision", "retrieval_recall")


class FirstRules(FifthRules):
    """Release d2befcc wrote study v1."""

    WORDINGS = ("1",)
    SENTENCES = FirstSentences
    PROTOCOLS = PROTOCOL_FORMATS[:1]
    UNRECORDED = (*FifthRules.UNRECORDED, "text_tokens", *_UNRECORDED_IN_A_SUMMARY, *_UNRECORDED_IN_A_COMPARISON)
    KNOWS_GROUPS = False
    CAUSES = _FIRST_CAUSES

    def upgrade(self, study: Json) -> Json:
        claims = [_claim(index, each) for index, each in enumerate(study["comparisons"]) if not each["withheld"]]
        test = {"method": "mcnemar", "margin": None, "stopped_early": False, "confidence": 0.95}
        unrecorded = dict.fromkeys(_UNRECORDED_IN_A_COMPARISON)
        as_fifth = _with_keys(study, claim_data=claims, wording="1") | {
            "environment": _with_keys(study["environment"], servers=[]),
            "summary": [_summary(entry) for entry in study["summary"]],
            "comparisons": [_with_keys(each, **test, **unrecorded) for each in study["comparisons"]],
            "router_bounds": [_with_keys(each, prompt=DEFAULT_PROMPT) for each in study["router_bounds"]],
            "routing": [each | {"evidence": list(map(_row, each["evidence"]))} for each in study["routing"]],
        }
        return super().upgrade(as_fifth)

    def upgrade_row(self, row: Json, protocol: Protocol) -> Json:
        if row["compression"] and not protocol.systems[row["system"]].gets_budget:
            row = row | {"compression": row["compression"] | {"over_budget": False}}
        return _with_text_tokens(_row(row))

    def check_own_figures(self, stored: Json, rows: Iterable[Json], study: StoredStudy, findings: Findings) -> None:
        """It held every compressor to the budget, and counted failed rows in precision and recall."""
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        documents: defaultdict[str, set[str]] = defaultdict(set)
        for number, row in enumerate(rows, 1):
            cell, own = study.protocol.cell[row["cell"]], counts[row["cell"]]
            if row["compression"]:
                budget, takes = study.protocol.budgets[cell.budget], study.protocol.behaviour(cell).takes
                cap = budget.ratio * row["input_tokens"] if takes == "ratio" and budget.ratio else budget.active_tokens
                flag = {"over_budget": row["active_tokens"] > cap}
                findings.expect(f"row {number} ({cell.name})", row["compression"], flag, "compression.")
                own["over_budget"] += flag["over_budget"]
            asked = row["retrieved"] or any(call["reply"].strip() == "RETRIEVE" for call in row["calls"][:1])
            own["inventions"] += _is_an_invention(row)
            own["asked"] += asked and row["retrieval_needed"] is not None
            own["needed"] += bool(row["retrieval_needed"])
            own["hits"] += bool(asked and row["retrieval_needed"])
            own["unanswered"] += any(call["stop"] == "length" and not call["reply"].strip() for call in row["calls"])
            if row["input_tokens"]:
                documents[row["source_sha256"]].add(row["item_sha256"])
        for index, entry in enumerate(stored["summary"]):
            own = counts[entry["cell"]]
            rates = [own["hits"] / own[name] if own[name] else None for name in ("asked", "needed")]
            computed = dict(zip(_BY_ITS_OWN_RULE, [own["over_budget"], *rates], strict=True))
            findings.expect("study.json", entry, computed | {"inventions": own["inventions"]}, f"summary.{index}.")
        if study.claims and (unanswered := sum(own["unanswered"] for own in counts.values())):
            findings.notes.append(
                f"Warning: {unanswered} replies ended at the token limit with no answer. This study's format did "
                "not test whether they decided its claims."
            )
        if study.claims and any(len(items) > 1 for items in documents.values()):
            findings.notes.append(
                "Warning: some items share a document, and this study's format took every item as independent. Its "
                "claims may be false. `recbench compare` tests its cells by group."
            )


def released_defaults(protocol: Protocol, model: str) -> Json:
    """Returns the model's limit on a reply and its window, where they are what the releases chose by default.

    They raised the limit of 24 tokens to fit a lookup, a tool call, or a summary of the budget's size.
    """
    settings = protocol.models[model].settings
    limits = (24, 64, 96, *(budget.active_tokens for budget in protocol.budgets.values()))
    defaults = {"max_new_tokens": limits, "context_tokens": (8192,)}
    return {key: settings[key] for key, values in defaults.items() if settings.get(key) in values}


def _is_an_invention(row: Json) -> bool:
    """The releases took a digit as the sign of an invented value."""
    return row["expected"] == NOT_FOUND and not row["correct"] and any(map(str.isdigit, row["reply"]))


def _with_text_tokens(row: Json) -> Json:
    return _with_keys(row, text_tokens=row["total_tokens"])


def _row(row: Json) -> Json:
    new_in_a_reply: Json = {"tool_calls": [], "tool_error": None, "reasoning": ""}
    new_in_a_request: Json = {"written_by_system": False, "messages": None, "tools": [], "repeat": 0}
    calls = [_with_keys(call, **new_in_a_reply, **new_in_a_request) for call in row["calls"]]
    return _with_keys(
        row | {"calls": calls},
        prompt=DEFAULT_PROMPT,
        group=row["source_sha256" if row["input_tokens"] else "item_sha256"][:16],
        repeat=0,
        labels={},
        score=1.0 if row["correct"] else 0.0,
        total_tokens=sum(count_tokens(call["prompt"]) + count_tokens(call["reply"]) for call in calls),
        reported_usage=None,
    )


def _summary(entry: Json) -> Json:
    kept = {key: value for key, value in entry.items() if key not in _BY_ITS_OWN_RULE}
    implied = {"mean_score": entry["accuracy"], "items": entry["n"], "effective_n": entry["n"], "self_reported": 0}
    return _with_keys(kept, prompt=DEFAULT_PROMPT, **implied, **dict.fromkeys(_UNRECORDED_IN_A_SUMMARY))


def _claim(index: int, result: Json) -> Json:
    a_wins = result["a_only"] > result["b_only"]
    return {
        "kind": "better",
        "comparison": index,
        "subject": result["a" if a_wins else "b"],
        "other": result["b" if a_wins else "a"],
        "difference": abs(result["difference"]),
        "low": result["low"] if a_wins else -result["high"],
        "high": result["high"] if a_wins else -result["low"],
    }


def _with_keys(stored: Json, **added: object) -> Json:
    if later := sorted(stored.keys() & added.keys()):
        raise NotItsFormat(f"its format has no key {later[0]}")
    return stored | added
