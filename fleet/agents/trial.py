"""New guidelines are tried on part of the fleet, and dropped if those drivers do worse than the rest."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleet.agents.words import KMH_PER_MPS

FEWEST_DRIVERS = 2
SHORTEST_EXPOSURE_S = 30.0
COLLISION_WEIGHT = 10.0
HARD_BRAKE_WEIGHT = 0.5
MOST_TOLERATED = 0.1  # a shortfall within its standard error is taken for chance, but never one beyond this share
MOST_TOLERATED_IF_SAFER = 0.15  # of speed, within two standard errors
CLEAR_ERRORS = 2.0  # standard errors, beyond which a shortfall needs no second look
STANDING_KM = 0.01  # keeps rates finite for drivers that never moved

Tally = NDArray[Any]


class Arms:
    """Deals drivers out in turn within each persona, so that both arms have the same mix."""

    def __init__(self, share: float, seed: int) -> None:
        self._share = share
        self._seed = seed
        self._seen: Counter[str] = Counter()
        self._ranks: dict[int, int] = {}
        self.personas: dict[int, str] = {}

    def enrol(self, driver_id: int, persona: str) -> None:
        if self.personas.get(driver_id) != persona:
            self._seen.setdefault(persona, len(self._seen))  # odd drivers out fall on alternate sides
            self._ranks[driver_id], self.personas[driver_id] = self._seen[persona], persona
            self._seen[persona] += 1

    def on_trial(self, driver_id: int, version: int) -> bool:
        turn = self._ranks[driver_id] + version + self._seed
        return math.floor((turn + 1) * self._share) > math.floor(turn * self._share)

    def split(self, tally: Tally, version: int, persona: str | None) -> tuple[Tally, Tally]:
        """The rows of drivers on trial, and of the rest."""
        ids = tally["id"].tolist()
        known = [one in self.personas and persona in (None, self.personas[one]) for one in ids]
        rows = tally[np.array(known, dtype=bool) & (tally["time_s"] > 0)]
        tried = np.array([self.on_trial(one, version) for one in rows["id"].tolist()], dtype=bool)
        return rows[tried], rows[~tried]


class Rate(NamedTuple):
    value: float
    error: float


class Finding(NamedTuple):
    passed: bool
    in_doubt: bool  # it did not pass, but more driving may show that this was chance
    words: str


def judge(tried: Tally, rest: Tally) -> Finding:
    if any(len(arm) < FEWEST_DRIVERS or arm["time_s"].sum() < SHORTEST_EXPOSURE_S for arm in (tried, rest)):
        return Finding(False, True, "too little driving to judge")
    harm, usual_harm = _harm_per_km(tried), _harm_per_km(rest)
    speed, usual_speed = _speed_kmh(tried), _speed_kmh(rest)
    words = (
        f"{len(tried)} drivers with it: {harm.value:.1f} weighted incidents per km at {speed.value:.1f} km/h; "
        f"{len(rest)} without: {usual_harm.value:.1f} at {usual_speed.value:.1f} km/h"
    )
    harm_error, speed_error = math.hypot(harm.error, usual_harm.error), math.hypot(speed.error, usual_speed.error)
    more_harm, less_speed = harm.value - usual_harm.value, usual_speed.value - speed.value
    tolerated_kmh = min(speed_error, MOST_TOLERATED * usual_speed.value)
    if more_harm < -harm_error:  # the heedless gain on the careful in shared traffic, though the fleet gains nothing
        tolerated_kmh = min(CLEAR_ERRORS * speed_error, MOST_TOLERATED_IF_SAFER * usual_speed.value)
    less_safe, slower = more_harm > min(harm_error, MOST_TOLERATED * usual_harm.value), less_speed > tolerated_kmh
    if not (less_safe or slower):
        return Finding(True, False, f"no worse ({words})")
    is_clear = more_harm > CLEAR_ERRORS * harm_error or less_speed > CLEAR_ERRORS * speed_error
    return Finding(False, not is_clear, f"{'less safe' if less_safe else 'less progress'} ({words})")


def _harm_per_km(arm: Tally) -> Rate:
    harm = COLLISION_WEIGHT * arm["collisions"] + arm["overrides"] + HARD_BRAKE_WEIGHT * arm["hard_brakes"]
    return _ratio(harm, np.maximum(arm["distance_m"] / 1000, STANDING_KM))


def _speed_kmh(arm: Tally) -> Rate:
    return _ratio(arm["distance_m"] * KMH_PER_MPS, arm["time_s"])


def _ratio(amounts: NDArray[np.float64], exposures: NDArray[np.float64]) -> Rate:
    """Total over total, with the standard error that the spread between drivers gives."""
    value = float(amounts.sum() / exposures.sum())
    spread = float((amounts - value * exposures).std(ddof=1))
    return Rate(value, spread * math.sqrt(len(amounts)) / float(exposures.sum()))
