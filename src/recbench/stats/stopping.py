"""When a comparison that runs group by group has seen enough."""

from recbench.stats.betting import Wealth


class StoppingRule:
    def __init__(self, margin: float | None, planned_groups: int, threshold: float, comparisons: int) -> None:
        self._margin, self.groups_left = margin, planned_groups
        # One-sided. Where Holm's correction sets the bar between these two depends on the other comparisons.
        self._strictest_p, self._mildest_p = threshold / 2 / comparisons, threshold / 2
        self._for_a, self._for_b = Wealth(-(margin or 0.0)), Wealth(margin or 0.0)

    def add(self, lead_of_a: float, lead_of_b: float) -> None:
        """One group's mean lead for each side. They are opposites, unless replies were cut off."""
        self._for_a.bet(lead_of_a)
        self._for_b.bet(lead_of_b)
        self.groups_left -= 1

    def skip(self) -> None:
        """For a group that has only items that were counted before."""
        self.groups_left -= 1

    @property
    def is_over(self) -> bool:
        """It is decided for one side, or no claim is left even if all the remaining groups were won."""
        if not self.groups_left or min(self._for_a.p_value(), self._for_b.p_value()) <= self._strictest_p:
            return True
        claimants = [self._for_a, self._for_b] if self._margin is None else [self._for_a]
        return all(wealth.p_value(further_wins=self.groups_left) > self._mildest_p for wealth in claimants)
