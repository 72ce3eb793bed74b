"""A stack under test that is a Python function. It looks only straight ahead, so crossing traffic catches it out.

surreal stress --set stack.policy=examples/stress/policy.py
"""

import math


def policy(observation):
    speed_mps, limit_mps = observation["speed"]
    line_m, red, yellow, _ = observation["junction"]
    ahead_m, aside_m = observation["route"][3]
    stopping_m = 4.0 + speed_mps * (0.5 + speed_mps / 8.0)
    blocked = any(0 < x_m < 4.0 + stopping_m and abs(y_m) < 1.8 for x_m, y_m in observation["actors"][:, :2])
    halt = blocked or ((red or yellow) and 0 < line_m < stopping_m)
    wish_mps = 5.0 if abs(observation["route"][7][1]) > 1.5 else limit_mps
    return -0.7 if halt else min(0.4 * (wish_mps - speed_mps), 0.6), math.atan2(aside_m, ahead_m)
