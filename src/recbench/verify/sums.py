"""Recomputes the summary of a cell from its rows, and keeps what comparisons need of each item."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from recbench.core import AXES
from recbench.core.messages import Stop
from recbench.core.row import Call, Row
from recbench.formats.protocol import Cell
from recbench.formats.reading import rules_of
from recbench.formats.study import PROBES, StoredStudy
from recbench.scorers.text import canonical
from recbench.verify.arithmetic import wilson_interval
from recbench.verify.bill import Account, billed_counts, stated_counts


class Seen(NamedTuple):
    """What the verifier has seen of one item, over its repeats."""

    item: int
    group: int
    document: int
    tokens: int
    cost: float
    cost_without_cache: float
    errors: int
    score: float
    best_score: float
    """The score with each unknown outcome taken as right."""
    score_if_answered: float
    """For released studies, the same with only the replies that the token limit left without an answer."""
    score_if_longer: float
    """For released studies, the same with only the misses that reached the token limit."""
    family: str
    reply: int | None
    """None if the repeats differ."""
    answers: tuple[int, ...]


class Sums:
    def __init__(self, study: StoredStudy, cell: Cell) -> None:
        self._protocol, self.cell, self._prompt = study.protocol, cell, study.protocol.prompt(cell)
        self._knows_groups = rules_of(study).KNOWS_GROUPS
        passes = [test.wrong_passed for test in study.judge_tests if test.family == cell.family]
        self.least_chance = 2 * max(passes, default=0) / PROBES
        self.n, self.account = 0, Account(study)
        self.answered_by: set[str] = set()
        self.sums: defaultdict[str, Any] = defaultdict(int)
        # It keeps the numbers of a `Seen` for each row in columns, since a study may have millions.
        self._columns: list[array[Any]] = [array(code) for code in "qqqqddqdddd"]
        self._replies = array("q")
        self._answers: list[tuple[int, ...]] = []

    def outcomes(self) -> Iterator[Seen]:
        repeats = self._protocol.repeats
        for start in range(0, self.n - repeats + 1, repeats):
            columns = [column[start : start + repeats] for column in self._columns]
            names, amounts, scores = columns[:3], columns[3:7], columns[7:]
            means = [math.fsum(each) / repeats for each in scores]
            reply, *others = set(self._replies[start : start + repeats])
            texts = [self.cell.family, None if others else reply, self._answers[start]]
            yield Seen._make([*(each[0] for each in names), *map(sum, amounts), *means, *texts])

    def add(self, row: Row) -> None:
        self.n += 1
        at_the_limit = [call for call in row.calls if call.stop == Stop.LENGTH and not row.correct]
        ran_out = row.error is None and any(map(self._has_no_answer, at_the_limit))
        is_unknown = (
            (bool(at_the_limit) or row.no_verdict is not None) if row.error is None else not row.error_in_system
        )
        # A score outside its range fails the row's check, and must not break the arithmetic before that is reported.
        score = min(max(row.score, 0.0), 1.0)
        cost, cost_without_cache = self.account.costs(row)
        seen = Seen(
            item=hash(row.item_sha256),
            group=self._protocol.group_rank(row.group),
            document=hash(row.source_sha256) if row.input_tokens else 0,
            tokens=row.total_tokens,
            cost=cost,
            cost_without_cache=cost_without_cache,
            errors=row.error is not None,
            score=score,
            best_score=1.0 if is_unknown else score,
            score_if_answered=1.0 if ran_out else score,
            score_if_longer=1.0 if at_the_limit else score,
            family=self.cell.family,
            reply=(reply := hash(canonical(row.message.text_with_calls))),
            answers=tuple(hash(canonical(each)) for each in (row.expected, *row.accepted) if each),
        )
        for column, value in zip(self._columns, seen, strict=False):
            column.append(value)
        self._replies.append(reply)
        self._answers.append(seen.answers)
        facts = {
            "correct": row.correct,
            "errors": row.error is not None,
            "own_failures": row.error_in_system,
            "unknown": is_unknown,
            "misses_at_limit": bool(at_the_limit),
            "self_reported": row.reported_usage is not None,
            "estimated": any(billed_counts(call) != stated_counts(call) for call in row.calls),
            "cut_prompts": any(call.prompt_cut for call in (*row.calls, *row.scorer_calls)),
            "score": row.score,
            "total_tokens": row.total_tokens,
            "text_tokens": row.text_tokens,
            "cost": cost,
            "cost_without_cache": cost_without_cache,
        }
        for name, value in facts.items():
            self.sums[name] += value
        for call in row.calls:
            if call.answered_by and call.model in self.cell.candidates:
                self.answered_by.add(call.answered_by)

    def summary(self) -> dict[str, Any]:
        sums, cell, n = self.sums, self.cell, max(self.n, 1)
        rows_by_group = Counter(self._columns[Seen._fields.index("group")])
        pairs_within_groups = sum(rows * rows for rows in rows_by_group.values())
        row_weight = n / max(pairs_within_groups, 1) if self._knows_groups else 1  # in independent items
        low, high = wilson_interval(sums["correct"] * row_weight, n * row_weight)
        constants = Constants(self.least_chance)
        for outcome in self.outcomes():
            constants.add([outcome], 1.0)
        return {
            "cell": cell.name,
            **{axis: getattr(cell, axis) for axis in AXES},
            "n": self.n,
            **{name: sums[name] for name in ("correct", "errors", "misses_at_limit", "self_reported")},
            **{name: sums[name] for name in ("own_failures", "unknown", "estimated", "cut_prompts")},
            "chance_level": constants.best_score(),
            "answered_by": sorted(self.answered_by),
            "items": self.n // self._protocol.repeats,
            "groups": len(rows_by_group),
            "effective_n": float(n * row_weight),
            "mean_score": sums["score"] / n,
            "accuracy": sums["correct"] / n,
            "wilson_low": low,
            "wilson_high": high,
            **{name: sums[name] / n for name in ("total_tokens", "text_tokens")},
            **{name: float(sums[name]) for name in ("cost", "cost_without_cache")},
        }

    def _has_no_answer(self, call: Call) -> bool:
        """True if a call that reached the token limit did so with no answer, or after reasoning."""
        if call.tool_error is not None or call.reasoning or call.usage.reasoning_tokens:
            return True
        if call.written_by_system:
            return not (call.tool_calls or call.reply.strip())
        return not self._prompt.reaches_answer(call.reply)


def _gain_of(reply: int, sides: Sequence[Seen]) -> float:
    """Returns what that reply is known to score on one item, given what the sides did on it."""
    if reply in sides[0].answers:
        return 1.0
    return max((each.score for each in sides if each.reply == reply), default=0.0)


class Constants:
    """The weighted total of each reply that could be given to all items of a family."""

    def __init__(self, least: float) -> None:
        self._least = least
        self._totals: defaultdict[tuple[str, int], float] = defaultdict(float)
        self._highest: dict[str, float] = {}
        self._weight = 0.0

    def add(self, sides: Sequence[Seen], weight: float) -> None:
        family = sides[0].family
        for reply in {*sides[0].answers, *(each.reply for each in sides if each.reply is not None)}:
            self._totals[family, reply] += weight * _gain_of(reply, sides)
            self._highest[family] = max(self._totals[family, reply], self._highest.get(family, 0.0))
        self._weight += weight

    def best_score(self) -> float:
        return min(1.0, max(self._least, math.fsum(self._highest.values()) / (self._weight or 1)))
