"""The regression gate for CI. What it could not compare does not pass."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from recbench.analysis.bill import Meter
from recbench.console import collected_notices, note
from recbench.core.errors import UsageError
from recbench.core.values import some
from recbench.diagnostics import Diagnosis
from recbench.engine.design import Design
from recbench.formats.config import StudyConfig
from recbench.formats.limits import checker_of
from recbench.formats.money import dollars
from recbench.formats.protocol import ROUTED, Cell, Prices, Protocol
from recbench.formats.reading import read_study, rules_of
from recbench.formats.released.studies import released_defaults
from recbench.formats.study import StoredStudy, study_file
from recbench.models.defaults import completed, with_defaults
from recbench.verify.study import verify_study

_ROUNDING = 1e-12
_LEAST_COMPRESSION = 0.02  # tidying white space removes a little, too


class Scores(NamedTuple):
    """The means over an item's rows or over items."""

    score: float
    tokens: float
    text_tokens: float
    input_tokens: float
    active_tokens: float
    cost: float

    @property
    def share_removed(self) -> float:
        """The share of the context that a compressor removed."""
        return 1 - self.active_tokens / self.input_tokens if self.input_tokens else 0.0


CellScores = dict[str, Scores]
"""The scores of one cell, by each item's hash."""


def read_scores(study: StoredStudy, folder: Path) -> dict[str, CellScores]:
    """The rows are billed again at their study's prices, so that a released study's money follows today's rule."""
    meter = Meter(study.protocol.models)
    by_item: defaultdict[str, dict[str, list[Scores]]] = defaultdict(dict)
    for row, cell, details in Diagnosis(study, folder).rows():
        active = details.figures(row, cell.setup).get("active_tokens", row.input_tokens)
        scores = Scores(row.score, row.total_tokens, row.text_tokens, row.input_tokens, active, meter.add(row).cost)
        by_item[row.cell].setdefault(row.item_sha256, []).append(scores)
    return {cell: {item: mean_of(own) for item, own in items.items()} for cell, items in by_item.items()}


def mean_of(scores: Collection[Scores]) -> Scores:
    return Scores._make(map(fmean, zip(*scores, strict=True)))


class Baseline(NamedTuple):
    """A saved study that a new one is held to."""

    scores: dict[str, CellScores]
    """The saved scores for each cell of the new study that has a match."""
    cells: dict[str, Cell]
    """The match of each of those cells."""
    protocol: Protocol
    knows_the_bill: bool
    """False for a released study, whose tokens are those of the text."""

    def has_another_checker(self, cell: Cell, protocol: Protocol) -> bool:
        """A later version of a checker counts as the same one, so that an upgrade does not break a gate."""
        saved, own = self.protocol.families.get(cell.family), protocol.families[cell.family]
        return saved is not None and checker_of(self.protocol, saved) != checker_of(protocol, own)


def read_baseline(path: Path, cells: Sequence[Cell]) -> Baseline:
    if (findings := verify_study(path)).failure_count:
        raise UsageError(f"The baseline {path} is not intact.", findings.pointer)
    study = read_study(path)
    if study.errors:
        raise UsageError(
            f"The baseline {path} has {study.errors} rows with execution errors, whose zeros anything would match.",
            "Run its command again until it has none, and use that study.",
        )
    saved = read_scores(study, study_file(path).parent)
    matches = {cell.name: match for cell in cells if (match := _match(cell, study.protocol.cells))}
    scores = {name: saved[match.name] for name, match in matches.items()}
    if not scores:
        theirs, ours = (some(f"{c.system} on {c.family}" for c in each) for each in (study.protocol.cells, cells))
        raise UsageError(
            f"The baseline {path} has none of this study's systems on these families.",
            f"It has {theirs}, and this study has {ours}. Run the same systems, or save a new baseline.",
        )
    if unmatched := [cell.name for cell in cells if cell.name not in scores]:
        note(f"Warning: the baseline has no cell for {'; '.join(unmatched[:10])}, so the gate will fail.")
    return Baseline(scores, matches, study.protocol, rules_of(study).KNOWS_THE_BILL)


def with_the_baselines_limits(design: Design, config: StudyConfig) -> Design:
    """Longer replies would fail a gate whose baseline a release made, so that release's default limit is kept."""
    study = read_study(config.regression.baseline) if config.regression.baseline else None
    if study is None or rules_of(study).KNOWS_THE_BILL:
        return design
    models = dict(design.models)
    for label, model in design.answering.items():
        saved = label if label in study.protocol.models else study.protocol.cells[0].candidates[0]
        limit = released_defaults(study.protocol, saved).get("max_new_tokens")
        if limit and "max_new_tokens" not in model.model_fields_set:
            note(f"Notice: {label} keeps the model.max_new_tokens={limit} of the baseline.")
            models[label] = with_defaults(model, {"max_new_tokens": limit})
    return replace(design, models=models)


def _match(cell: Cell, saved: Sequence[Cell]) -> Cell | None:
    alike = [each for each in saved if (each.system, each.family) == (cell.system, cell.family)]
    # A changed model, prompt, budget or seed is still the same system, unless the baseline has several.
    # The prompt comes first, since one that brings a token limit changes the model's label in a sweep.
    for axis in ("prompt", "model", "budget", "seed"):
        if len({getattr(each, axis) for each in alike}) > 1:
            alike = [each for each in alike if getattr(each, axis) == getattr(cell, axis)]
    return alike[0] if alike else None


class RegressionGate:
    def __init__(self, config: StudyConfig, design: Design) -> None:
        """It is made before the run, so that a bad setting costs no call."""
        settings = self._settings = config.regression
        _check_settings(config)
        self._baseline = read_baseline(settings.baseline, design.cells) if settings.baseline else None
        if self._baseline and settings.max_cost_growth is not None:
            _require_prices(design, self._baseline)
        self._raw_cells = _raw_cells(design) if settings.against_raw or settings.max_token_ratio else {}

    def failures(self, study: StoredStudy, folder: Path) -> tuple[str, ...] | None:
        """Returns None if no gate is set."""
        settings = self._settings
        if not settings.is_on:
            return None
        found = [f"the gate {gate.name} failed." for gate in study.gates if not gate.passed]
        if study.errors:
            found.append(f"{study.errors} rows have execution errors.")
        found += [
            f"{entry.cell} has an accuracy of {entry.accuracy:.3f}, below the floor of {settings.min_accuracy:g}."
            for entry in study.summary
            if settings.min_accuracy is not None and entry.accuracy < settings.min_accuracy - _ROUNDING
        ]
        scores = read_scores(study, folder) if self._baseline or self._raw_cells else {}
        for cell in study.protocol.cells:
            compresses = study.protocol.behaviour(cell).compresses
            if self._baseline and self._baseline.has_another_checker(cell, study.protocol):
                found.append(f"{cell.name} was not compared: the baseline was scored by another checker.")
            elif self._baseline:
                found += self._against_baseline(study.protocol, cell.name, scores[cell.name], self._baseline)
            for raw in self._raw_cells.get(cell.name, ()):
                found += self._against_raw(cell.name, scores[cell.name], raw, scores[raw], compresses=compresses)
        return tuple(found)

    def _against_baseline(self, protocol: Protocol, cell: str, own: CellScores, baseline: Baseline) -> Iterator[str]:
        saved, settings = baseline.scores.get(cell), self._settings
        if saved is None:
            yield f"{cell} was not compared: the baseline has only {'; '.join(list(baseline.protocol.cell)[:10])}."
            return
        if own.keys() != saved.keys():
            yield (
                f"{cell} was not compared: it has {len(own)} items and the baseline {len(saved)}, and "
                f"{len(own.keys() & saved.keys())} are in both. Run the same items, or save a new baseline."
            )
            return
        now, before = mean_of(own.values()), mean_of(saved.values())
        if before.score - now.score > settings.margin + _ROUNDING:
            yield (
                f"{cell} fell from {before.score:.3f} to {now.score:.3f}, by more than the margin of "
                f"{settings.margin:g}{_changes(own, saved)}."
            )
        compresses = protocol.behaviour(protocol.cell[cell]).compresses
        if compresses and before.share_removed >= _LEAST_COMPRESSION and now.share_removed < before.share_removed / 10:
            yield (
                f"{cell} has stopped compressing: it removes {now.share_removed:z.1%} of the context, "
                f"and {before.share_removed:.1%} in the baseline."
            )
        growth = settings.max_token_growth
        tokens, earlier = self._tokens(now), self._tokens(before)
        if growth is not None and tokens > earlier * (1 + growth + _ROUNDING):
            rise = f"from {earlier:.1f} to {tokens:.1f} tokens{'' if baseline.knows_the_bill else ' of text'} an item"
            yield f"{cell} rose {rise}, by more than {growth * 100:g}%."
        if (growth := settings.max_cost_growth) is None:
            return
        if free := protocol.unpriced([protocol.cell[cell]]):  # a server may turn out to be one that has no list price
            yield f"The cost of {cell} was not compared, since no price is set for {', '.join(free)}."
        elif now.cost > before.cost * (1 + growth + _ROUNDING):
            is_repriced = _prices(protocol, protocol.cell[cell]) != _prices(baseline.protocol, baseline.cells[cell])
            yield (
                f"{cell} rose from {dollars(1000 * before.cost)} to {dollars(1000 * now.cost)} per 1,000 requests, by "
                f"more than {growth * 100:g}%.{' The baseline has other prices.' if is_repriced else ''}"
            )

    def _against_raw(
        self, cell: str, own: CellScores, raw: str, raws: CellScores, *, compresses: bool
    ) -> Iterator[str]:
        settings = self._settings
        both = [item for item in own if item in raws]  # after an early stop, one of them may have run further
        now, bare = mean_of([own[item] for item in both]), mean_of([raws[item] for item in both])
        if settings.against_raw and bare.score - now.score > settings.margin + _ROUNDING:
            yield (
                f"{cell} scores {now.score:.3f} and {raw} {bare.score:.3f}, a loss above the margin of "
                f"{settings.margin:g}{_changes(own, raws)}."
            )
        if settings.against_raw and compresses and now.share_removed < _LEAST_COMPRESSION:
            yield f"{cell} removes only {now.share_removed:z.1%} of the context, so it is no test against {raw}."
        ratio = settings.max_token_ratio
        tokens, raws_tokens = self._tokens(now), self._tokens(bare)
        if ratio is not None and tokens > raws_tokens * (ratio + _ROUNDING):
            yield f"{cell} uses {tokens:.1f} tokens an item, more than {ratio:g} of the {raws_tokens:.1f} of {raw}."

    def _tokens(self, scores: Scores) -> float:
        """A gate whose baseline a release made keeps that release's count."""
        return scores.text_tokens if self._baseline and not self._baseline.knows_the_bill else scores.tokens


def _changes(own: CellScores, other: CellScores) -> str:
    differences = [own[item].score - other[item].score for item in own if item in other]
    return (
        f" (worse on {sum(each < 0 for each in differences)} items, better on {sum(each > 0 for each in differences)})"
    )


def _prices(protocol: Protocol, cell: Cell) -> list[Prices]:
    return [protocol.models[label].prices.model_copy(update={"price_list": None}) for label in protocol.models_of(cell)]


def _require_prices(design: Design, baseline: Baseline) -> None:
    fix = "model.price_input and model.price_output, or use regression.max_token_growth."
    if free := baseline.protocol.unpriced(baseline.cells.values()):
        raise UsageError(
            f"regression.max_cost_growth needs prices, and the baseline has none for {', '.join(free)}.",
            f"Save a baseline with {fix}",
        )
    asked = {
        label for cell in design.cells for label in (*cell.candidates, *design.system_models[cell.system].values())
    }
    with collected_notices():  # the list prices are named when the study is pinned
        models = [completed(design.models[label], asks_the_model=False) for label in sorted(asked)]
    if free := [each.name for each in models if not (each.price_input or each.price_cached_input or each.price_output)]:
        raise UsageError(f"regression.max_cost_growth needs prices, and {', '.join(free)} has none.", f"Set {fix}")


def _check_settings(config: StudyConfig) -> None:
    settings = config.regression
    if settings.max_token_growth is not None and not settings.baseline:
        raise UsageError(
            "regression.max_token_growth needs regression.baseline.",
            "To bound the tokens by those of raw, set regression.max_token_ratio.",
        )
    if settings.max_cost_growth is not None and not settings.baseline:
        raise UsageError("regression.max_cost_growth needs regression.baseline.", "Give the path of a saved study.")
    if settings.baseline and config.policy.stop_early:
        raise UsageError(
            "regression.baseline needs every item, and policy.stop_early leaves some out.",
            "Pass policy.stop_early=false, or use regression.against_raw=true.",
        )
    if settings.margin and not (settings.baseline or settings.against_raw):
        note("Notice: regression.margin has no effect without regression.baseline or regression.against_raw.")


def _raw_cells(design: Design) -> dict[str, list[str]]:
    """For each other cell, those of `raw` that differ from it in the system alone. A router may have several."""
    is_raw = {cell.name: design.systems[cell.system].is_reference for cell in design.cells}
    cells = design.compared_cells or design.cells
    raw = [cell for cell in cells if is_raw[cell.name]]
    found = {
        cell.name: [each.name for each in raw if _is_beside(cell, each)] for cell in cells if not is_raw[cell.name]
    }
    if not found or not all(found.values()):
        raise UsageError(
            "regression.against_raw and regression.max_token_ratio need raw beside each other system.",
            "Sweep both, as in system=raw,bm25.",
        )
    return found


def _is_beside(cell: Cell, raw: Cell) -> bool:
    has_the_same_task = all(
        getattr(cell, axis) == getattr(raw, axis) for axis in ("family", "prompt", "budget", "seed")
    )
    return has_the_same_task and cell.model in (raw.model, ROUTED)
