"""`recbench power --effect D`, `recbench power --margin M` or `recbench power --n N`"""

import argparse

from recbench.console import say
from recbench.core.errors import UsageError
from recbench.stats import paired, sizing
from recbench.stats.sizing import MAX_ITEMS, Rates, Test


def run(arguments: argparse.Namespace) -> int:
    effect, margin, n, power = arguments.effect, arguments.margin, arguments.n, arguments.power
    against = arguments.against
    if against is None:
        against = 0.0 if margin is None else sizing.USUAL_AGAINST
    _check(arguments, against)
    method = paired.choose_method(margin, is_simple=not arguments.grouped)
    test = Test(method, margin, arguments.threshold / arguments.comparisons)
    unit = "groups" if arguments.grouped else "items"
    rates = Rates(against + max(effect or 0.0, 0.0), against + max(-(effect or 0.0), 0.0))
    if margin is None:
        goal, verb = f"an effect of {effect or 0:g}", "detect"
        terms = f"at p <= {test.alpha:.4g}, when the worse side alone is right on {against:.0%} of {unit}"
    else:
        goal, verb = f"a margin of {margin:g}", "show"
        terms = (
            f"at a one-sided p <= {test.alpha / 2:.4g}, when a alone is right on {rates.wins * 100:g}% of {unit} "
            f"and b alone on {rates.losses * 100:g}%"
        )

    if n is None:
        size = sizing.groups_needed(rates, test, power)
        say(f"{goal.capitalize()} needs {sizing.as_text(size)} {unit} for power {power:g} {terms}.")
    elif effect is None and margin is None:
        size, smallest = n, sizing.smallest_effect(n, against, test, power)
        found = f"an effect of {smallest:g} or more" if smallest else "no effect"
        say(f"{n} {unit} detect {found} with power {power:g} {terms}.")
    else:
        size = n
        say(f"{n} {unit} {verb} {goal} with power {sizing.power_of(n, rates, test):.3f} {terms}.")
    if size and not sizing.is_exact(size, test):
        say("This is an approximation.")
    if margin is not None:
        say(f"If the two sides always tie, it takes {sizing.as_text(sizing.fewest_groups(test))} {unit}.")
    return 0


def _check(arguments: argparse.Namespace, against: float) -> None:
    effect, margin, n = arguments.effect, arguments.margin, arguments.n
    least_effect = "0" if margin is None else "minus --margin"
    rules = {
        "Give --effect, --margin or --n": (effect, margin, n) != (None, None, None),
        "--margin must be between 0 and 1": margin is None or 0 < margin < 1,
        "--against must be at least 0 and below 0.5": 0 <= against < 0.5,
        f"--effect must be above {least_effect}, and with twice --against at most 1": effect is None
        or (effect > -(margin or 0.0) and abs(effect) <= 1 - 2 * against),
        f"--n must be from 1 to {MAX_ITEMS}": n is None or 1 <= n <= MAX_ITEMS,
        "--power and --threshold must be between 0 and 1": 0 < arguments.power < 1 and 0 < arguments.threshold < 1,
        "--comparisons must be at least 1": arguments.comparisons >= 1,
    }
    for rule, holds in rules.items():
        if not holds:
            raise UsageError(f"{rule}.", "For example: recbench power --effect 0.25")
