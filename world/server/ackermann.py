"""Ackermann control as CARLA does it: a loop on speed feeds a loop on acceleration, which moves the pedals."""

import math
from dataclasses import dataclass

from world.compiled import Row
from world.embedded.bodies import MAX_STEER_RAD
from world.server.wire import AckermannControl

STILL_MPS = 0.1
DEFAULT_LIMITS_MPS2 = (-8.0, 3.0)


def _clamp(value: float, least: float = -1.0, most: float = 1.0) -> float:
    return min(max(value, least), most)


@dataclass
class Loop:
    """Its output is a change, which the caller adds up."""

    proportional: float
    derivative: float
    last: float = 0.0

    def change(self, target: float, measured: float, dt_s: float) -> float:
        rate, self.last = (measured - self.last) / dt_s, measured
        return _clamp(self.proportional * (target - measured) - self.derivative * rate)


class Ackermann:
    def __init__(self, target: AckermannControl, speed_mps: float) -> None:
        self.target = target
        self._speed, self._acceleration = Loop(0.15, 0.25, speed_mps), Loop(0.01, 0.01)
        self._wanted_mps2 = self._pedal = 0.0

    def control(self, body: Row, dt_s: float) -> None:
        target, speed_mps = self.target, float(body.speed_mps)
        turn = abs(target.steer_radps) * dt_s / MAX_STEER_RAD or math.inf
        body.steer += _clamp(_clamp(target.steer_rad / MAX_STEER_RAD) - body.steer, -turn, turn)
        body.hand_brake = False
        if abs(speed_mps) < STILL_MPS:
            body.reverse = target.speed_mps < 0
            if abs(target.speed_mps) < STILL_MPS:
                body.throttle, body.brake = 0.0, 1.0
                return
        turning_back = abs(speed_mps) >= STILL_MPS and speed_mps * target.speed_mps < 0
        self._move_pedal(0.0 if turning_back else target.speed_mps, speed_mps, dt_s)
        onward = -self._pedal if body.reverse else self._pedal
        body.throttle, body.brake = max(onward, 0.0), max(-onward, 0.0)

    def _move_pedal(self, target_mps: float, speed_mps: float, dt_s: float) -> None:
        most_mps2 = abs(self.target.acceleration_mps2)
        limits = (-most_mps2, most_mps2) if most_mps2 else DEFAULT_LIMITS_MPS2
        smoothed_mps2 = 0.8 * self._acceleration.last + 0.2 * (speed_mps - self._speed.last) / dt_s
        self._wanted_mps2 = _clamp(self._wanted_mps2 + self._speed.change(target_mps, speed_mps, dt_s), *limits)
        self._pedal = _clamp(self._pedal + self._acceleration.change(self._wanted_mps2, smoothed_mps2, dt_s))
