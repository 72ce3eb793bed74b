"""Brings a car to where a cut-in or a hard brake can start, which traffic left to itself seldom does."""

import math
from collections.abc import Collection

import numpy as np

from surreal_async.session import Session
from surreal_async.stress.casting import MOVING_MPS, Stage

_REACH_M, _BEHIND_M = 90.0, 25.0
_GAIN_PER_S = 0.4
_FASTER_MPS = 5.0  # than the ego, at most


class Pacer:
    """It sets only the speed that one driver wishes for. The driver goes on minding traffic and rules."""

    def __init__(self, session: Session, kinds: Collection[str]) -> None:
        self._session, self._kinds = session, kinds
        self._paced: tuple[int, int] | None = None  # the car, and its speed in km/h

    def pace(self, stage: Stage) -> None:
        leading = stage.in_lane & (stage.ahead_m > 0.0) & ("hard_brake" in self._kinds)
        passing = stage.next_lane & (stage.ahead_m > -_BEHIND_M) & ("cut_in" in self._kinds)
        among = (leading | passing) & stage.ours & (stage.ahead_m < _REACH_M)
        if stage.ego_mps < MOVING_MPS or not among.any():
            self.release()
            return
        short_m = 6.0 + stage.ego_mps - stage.ahead_m  # of a gap of about a second
        row = np.argmin(np.where(among, np.abs(short_m), math.inf))
        wish_mps = max(stage.ego_mps + min(_GAIN_PER_S * short_m[row], _FASTER_MPS), MOVING_MPS)
        paced = int(stage.cars[row].id), round(3.6 * wish_mps)
        if self._paced and self._paced[0] != paced[0]:
            self.release()
        if paced != self._paced:
            self._session.set_trait(paced[0], "speed_kmh", paced[1])
        self._paced = paced

    def release(self) -> None:
        if self._paced:
            restore_traits(self._session, self._paced[0])
        self._paced = None


def restore_traits(session: Session, car: int) -> None:
    if car in session.cars:
        session.set_persona(car, session.fleet.persona_of(car))
