"""When a running trial is given up, because it cannot be finished within the budget."""

from collections.abc import Iterable

SLACK = 1.25  # on the time left, since a cost that is measured over seconds is rough
OVERRUN = 0.02  # of the budget, that a trial may take beyond it
MUCH_QUICKER = 3  # times


def is_late(needed: float, left: float, budget: float) -> bool:
    """Whether a trial that needs this many more seconds will end too late."""
    return needed > SLACK * max(left, 0) + OVERRUN * budget


def has_better(needed: float, left: float, alternatives: Iterable[float]) -> bool:
    """With no finalist yet, a late trial gives way only to one that would end in time, or at least much sooner."""
    return any(seconds <= left or MUCH_QUICKER * seconds < needed for seconds in alternatives)
