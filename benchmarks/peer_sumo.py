"""Times libsumo with a constant number of cars. It runs alone, since libsumo clashes with pyarrow."""

import itertools
import json
import random
import sys
import time

import libsumo

STEP_S = 0.05


def measure(network: str, cars: int, warm_up_s: float, measured_s: float) -> dict[str, float]:
    """Only the step and the reading of pose and speed are timed. Routing and topping up are not."""
    libsumo.start(["sumo", "-n", network, "--step-length", str(STEP_S), "--no-step-log", "--no-warnings"])
    vehicle, rng, names = libsumo.vehicle, random.Random(0), map(str, itertools.count())
    edges = [
        edge
        for edge in libsumo.edge.getIDList()
        if not edge.startswith(":") and "passenger" not in libsumo.lane.getDisallowed(f"{edge}_0")
    ]
    timed_s, seen, steps = 0.0, 0, round(measured_s / STEP_S)
    for step in range(-round(warm_up_s / STEP_S), steps):
        while libsumo.simulation.getMinExpectedNumber() < cars:
            if len(route := libsumo.simulation.findRoute(*rng.sample(edges, 2)).edges) > 3:
                libsumo.route.add(name := next(names), route)
                vehicle.add(name, name, departLane="free", departPos="random_free")
        started_s = time.perf_counter()
        libsumo.simulationStep()
        states = [
            (vehicle.getPosition(car), vehicle.getAngle(car), vehicle.getSpeed(car)) for car in vehicle.getIDList()
        ]
        if step >= 0:
            timed_s += time.perf_counter() - started_s
            seen += len(states)
    libsumo.close()
    return {"step_ms": 1000 * timed_s / steps, "cars": seen / steps}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), float(sys.argv[4]))))
