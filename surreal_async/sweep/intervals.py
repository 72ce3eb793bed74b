"""Means over seeds, with 95% confidence intervals."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

NONE_SEEN_AT_MOST = -math.log(0.025)  # the upper end of the exact Poisson interval for a count of 0
_T_975 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)  # Student's, by degrees of freedom


class Estimate(NamedTuple):
    """One seed gives no interval, and none gives no mean."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None


def t_975(freedom: int) -> float:
    """Beyond the table, the Cornish-Fisher series is right to three figures."""
    return _T_975[freedom - 1] if freedom <= len(_T_975) else 1.95996 + 2.37227 / freedom + 2.8225 / freedom**2


def estimate(values: Sequence[float], least: float = 0.0, most: float = math.inf) -> Estimate:
    """The interval stops at what the figure can be."""
    if len(values) < 2:
        return Estimate(*values)
    mean, reach = fmean(values), t_975(len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return Estimate(mean, max(mean - reach, min(least, mean)), min(mean + reach, most))


def change(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """The ratio of two means less 1, from values paired by seed, with the delta method's interval."""
    if not before or not (base := fmean(before)):
        return Estimate()
    ratio = fmean(after) / base
    return estimate([ratio - 1 + (new - ratio * old) / base for old, new in zip(before, after, strict=True)], -1.0)
