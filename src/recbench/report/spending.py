"""Splits each side's bill by the price that it is paid at."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from recbench.analysis.bill import Meter
from recbench.analysis.pick import Arms
from recbench.formats.protocol import ModelPin
from recbench.formats.reading import read_rows, rules_of
from recbench.formats.study import StoredStudy

PARTS = {
    "uncached input": "price_input",
    "cache reads": "price_cached_input",
    "cache writes": "price_cache_write",
    "output": "price_output",
}
REPORTED = "self-reported"


def bill_parts(study: StoredStudy, folder: Path, arms: Arms) -> dict[str, dict[str, float]]:
    """Returns each priced arm's dollars per 1,000 requests. A part is the bill with every other price at zero."""
    priced = list(filter(arms.is_priced, arms.all))
    if not rules_of(study).KNOWS_THE_BILL or not any(arm.totals.cost for arm in priced):
        return {}
    models = study.protocol.models
    meters = {part: Meter({name: _paying(key, models[name]) for name in models}) for part, key in PARTS.items()}
    sums: defaultdict[tuple[str, str], float] = defaultdict(float)
    for row in read_rows(folder, study):
        sums[row.cell, REPORTED] += row.reported_usage.cost if row.reported_usage else 0.0
        calls_alone = row.model_copy(update={"reported_usage": None})
        for part, meter in meters.items():
            sums[row.cell, part] += meter.add(calls_alone).cost
    parts = [*PARTS, REPORTED] if any(sums[entry.cell, REPORTED] for entry in study.summary) else PARTS
    return {
        arm.name: {part: 1000 * sum(sums[cell, part] for cell in arm.cells) / arm.totals.n for part in parts}
        for arm in priced
    }


def _paying(key: str, pin: ModelPin) -> ModelPin:
    """A price that is not set stays so, since the bill then takes that of the input for it."""

    def only(prices: dict[str, Any]) -> dict[str, Any]:
        return prices | {other: 0.0 for other in PARTS.values() if other != key and prices.get(other)}

    tiers = [only(dict(tier)) for tier in pin.prices.price_tiers]
    return ModelPin.model_validate(pin.plain() | {"settings": only(pin.settings) | {"price_tiers": tiers}})
