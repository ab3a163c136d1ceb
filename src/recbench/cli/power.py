"""`recbench power --effect D` or `recbench power --n N`"""

import argparse

from recbench.console import say
from recbench.core.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--effect", type=float, help="the difference in accuracy to detect: 0.25 is 25 points")
    parser.add_argument("--n", type=int, help="the number of items; with --effect, prints the power")
    parser.add_argument(
        "--against", type=float, default=0.0, help="the share of items that only the worse side gets (0)"
    )
    parser.add_argument("--power", type=float, default=0.8, help="the wanted chance of a claim (0.8)")
    parser.add_argument("--threshold", type=float, default=0.05, help="the policy's threshold (0.05)")
    parser.add_argument("--comparisons", type=int, default=1, help="how many the study makes (1)")


def run(arguments: argparse.Namespace) -> int:
    from recbench.stats import mcnemar_power
    from recbench.stats.sizing import MAX_ITEMS, items_needed, smallest_effect

    effect, n, against, power = arguments.effect, arguments.n, arguments.against, arguments.power
    rules = {
        "Give --effect, --n or both": effect is not None or n is not None,
        "--against must be at least 0 and below 0.5": 0 <= against < 0.5,
        "--effect must be above 0, and with twice --against at most 1": effect is None or 0 < effect <= 1 - 2 * against,
        f"--n must be from 1 to {MAX_ITEMS}": n is None or 1 <= n <= MAX_ITEMS,
        "--power and --threshold must be between 0 and 1": 0 < power < 1 and 0 < arguments.threshold < 1,
        "--comparisons must be at least 1": arguments.comparisons >= 1,
    }
    for rule in (rule for rule, holds in rules.items() if not holds):
        raise UsageError(f"{rule}.", "For example: recbench power --effect 0.25")
    alpha = arguments.threshold / arguments.comparisons
    terms = f"at p <= {alpha:.4g}, when the worse side alone is right on {against:.0%} of items"
    if effect and n:
        reached = mcnemar_power(n, against + effect, against, alpha)
        say(f"{n} items detect an effect of {effect:g} with power {reached:.3f} {terms}.")
    elif effect:
        needed = items_needed(effect, against, power, alpha) or f"more than {MAX_ITEMS}"
        say(f"An effect of {effect:g} needs {needed} items for power {power:g} {terms}.")
    else:
        smallest = smallest_effect(n, against, power, alpha)
        found = f"an effect of {smallest:g} or more" if smallest else "no effect"
        say(f"{n} items detect {found} with power {power:g} {terms}.")
    return 0
