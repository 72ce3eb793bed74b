"""A run's distance to humans, and its acceleration and jerk against theirs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np
import orjson

from surreal_async.humanness.features import Feature, count_features, quantiles
from surreal_async.humanness.samples import read_samples
from world.compiled import Rows

FOLLOWING = {
    "time_gap_s@2-5": Feature.SLOW_TIME_GAP,
    "time_gap_s@5-10": Feature.TIME_GAP,
    "driver_median_time_gap_s": Feature.DRIVER_TIME_GAP,
    "standstill_gap_m": Feature.STANDSTILL_GAP,
    "startup_delay_s": Feature.STARTUP_DELAY,
    "ttc_under_20_s": Feature.TIME_TO_COLLISION,
}
MOTION = {"accel_mps2": Feature.ACCELERATION, "decel_mps2": Feature.DECELERATION, "abs_jerk_mps3": Feature.JERK}
PERCENTILES = np.arange(100) + 0.5  # the middles of equal slices, so a mean over them is an integral


@dataclass(frozen=True)
class Spread:
    label: str
    unit: str
    samples: int
    quantiles: dict[str, list[float] | None]  # of `ours` (None without samples), `lankershim` and `i80`


@dataclass(frozen=True)
class Following(Spread):
    distance: float | None
    distance_i80: float | None


@dataclass(frozen=True)
class Motion(Spread):
    """I-80's speeds were smoothed and Lankershim's are noisy, so the two bound the truth."""

    p95: float | None
    lower_p95: float
    upper_p95: float
    verdict: Literal["below", "within", "above"] | None


@dataclass(frozen=True)
class Humanness:
    mean: float | None  # None if any feature has no samples
    mean_i80: float | None
    features: dict[str, Following]
    motion: dict[str, Motion]
    percentiles: list[float]
    credit: str


def measure_humanness(run: Path, only: Sequence[int] | None = None, from_s: float = -math.inf) -> Humanness:
    """Compare the vehicles in a run folder's trajectories, or `only` these ids from `from_s` on, with human drivers."""
    batches = read_samples(run)
    if only is not None:
        chosen = (rows[np.isin(rows["actor_id"], only) & (rows["t_s"] >= from_s)] for rows in batches)
        batches = (rows for rows in chosen if len(rows))
    counts = count_features(batches)
    humans = orjson.loads(files("surreal_async.humanness").joinpath("humans.json").read_bytes())
    features = {name: _following(counts[row], humans["features"][name]) for name, row in FOLLOWING.items()}
    return Humanness(
        mean=_mean([feature.distance for feature in features.values()]),
        mean_i80=_mean([feature.distance_i80 for feature in features.values()]),
        features=features,
        motion={name: _motion(counts[row], humans["features"][name]) for name, row in MOTION.items()},
        percentiles=PERCENTILES.tolist(),
        credit=humans["credit"],
    )


def _spread(histogram: Rows, human: dict[str, Any]) -> Spread:
    ours = quantiles(histogram, PERCENTILES).round(3).tolist() if histogram.any() else None
    theirs = {site: human[site]["quantiles"] for site in ("lankershim", "i80")}
    return Spread(human["label"], human["unit"], int(histogram.sum()), {"ours": ours, **theirs})


def _following(histogram: Rows, human: dict[str, Any]) -> Following:
    spread = _spread(histogram, human)
    ours = spread.quantiles["ours"]
    return Following(
        **vars(spread), distance=_distance(ours, human["lankershim"]), distance_i80=_distance(ours, human["i80"])
    )


def _distance(ours: list[float] | None, site: dict[str, Any]) -> float | None:
    """Wasserstein-1, the area between two quantile functions, in the humans' standard deviations."""
    return None if ours is None else round(fmean(abs(np.subtract(ours, site["quantiles"]))) / site["sd"], 3)


def _motion(histogram: Rows, human: dict[str, Any]) -> Motion:
    spread = _spread(histogram, human)
    lower, upper = _p95(human["i80"]["quantiles"]), _p95(human["lankershim"]["quantiles"])
    if (ours := spread.quantiles["ours"]) is None:
        return Motion(**vars(spread), p95=None, lower_p95=lower, upper_p95=upper, verdict=None)
    p95 = _p95(ours)
    return Motion(
        **vars(spread),
        p95=p95,
        lower_p95=lower,
        upper_p95=upper,
        verdict="below" if p95 < lower else "above" if p95 > upper else "within",
    )


def _p95(values: list[float]) -> float:
    return round(float(np.interp(95, PERCENTILES, values)), 2)


def _mean(distances: list[float | None]) -> float | None:
    known = [distance for distance in distances if distance is not None]
    return round(fmean(known), 3) if len(known) == len(distances) else None
