"""A fleet in the embedded world, with a scripted stand-in for the scheduler."""

import math
from collections import deque
from functools import cache

import numpy as np

from fleet.fleet import Fleet, Timing
from fleet.inbox import Adopt, Answer
from fleet.options import FleetOptions
from fleet.scene import Source
from world.embedded.world import NO_CONTROLS, EmbeddedWorld
from world.options import EmbeddedOptions
from world.roads.load import load_roads
from world.state import CONTROL, Pose

CAR = "vehicle.tesla.model3"
roads_of = cache(load_roads)


class Street:
    def __init__(self, name="town", cars=0, walkers=0, seed=1, model=None, latency_s=0.5, physics=None, **options):
        """`model` maps an observation to an action, or to None for no answer."""
        self.roads = roads_of(name)
        self.lanes = self.roads.graph.lanes
        self.world = EmbeddedWorld(self.roads, 0.05, seed, EmbeddedOptions(**(physics or {})))
        self.fleet = Fleet(self.world, FleetOptions(**options), seed, model and Timing(2.0, latency_s + 0.5))
        self.fleet.fill(cars, walkers)
        self.model, self.latency_s = model, latency_s
        self.snapshot = self.world.step(NO_CONTROLS)
        self.events, self.observations, self.scripts, self._answers = [], [], {}, deque()

    def ticks(self, seconds):
        for _ in range(round(seconds / 0.05)):
            while self._answers and self._answers[0].observed_t_s + self.latency_s <= self.snapshot.t_s:
                self.fleet.inbox.append(self._answers.popleft())
            self.tick = self.fleet.tick(self.snapshot)
            self.events += self.tick.events
            self.observations += self.tick.due
            for seen in self.tick.due:
                if (action := self.model(seen)) is not None:
                    self._answers.append(Answer(seen.driver_id, seen.t_s, seen.scene.bands, action, Source.FRESH))
            yield self.snapshot.t_s
            scripted = np.zeros(len(self.scripts), CONTROL)
            for row, (actor_id, fields) in zip(scripted, self.scripts.items(), strict=True):
                row.id = actor_id
                for name, value in fields.items():
                    row[name] = value
            self.snapshot = self.world.step(np.concatenate([self.tick.controls, scripted], dtype=CONTROL))

    def run(self, seconds):
        deque(self.ticks(seconds), maxlen=0)
        return self

    def of_type(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def pose(self, lane, s_m, aside_m=0.0):
        lane = self.lanes[lane]
        point = self.roads.graph.points[lane.first_point + round(s_m % lane.length_m / lane.step_m)]
        x_m, y_m = point.x_m - point.uy * aside_m, point.y_m + point.ux * aside_m
        return Pose(float(x_m), float(y_m), float(point.z_m), math.atan2(point.uy, point.ux))

    def stranger(self, pose, blueprint=CAR, speed_mps=0.0, role="", **controls):
        actor_id = self.world.spawn_blueprint(blueprint, pose, role=role)
        self.world.relocate(actor_id, pose, speed_mps)
        self.scripts[actor_id] = {"speed_mps": speed_mps, **(controls or {"brake": 1.0})}
        return actor_id

    def driver(self, pose, speed_mps=0.0, persona="expert"):
        actor_id = self.stranger(pose, speed_mps=speed_mps)
        del self.scripts[actor_id]
        self.fleet.inbox.append(Adopt(actor_id, persona))
        self.snapshot = self.world.step(NO_CONTROLS)
        return actor_id

    def straight_lane(self, wide):
        """The longest straight lane, with a same-way lane on its left or with none beside it."""
        lanes, points = self.lanes, self.roads.graph.points
        straight = np.bincount(points["lane"], np.abs(points["curvature_per_m"])) < 0.01
        fits = lanes["left"] >= 0 if wide else (lanes["left"] < 0) & (lanes["right"] < 0)
        return int(np.argmax(lanes["length_m"] * (fits & straight & (lanes["junction"] < 0))))

    def actor(self, actor_id):
        return self.snapshot.actors[self.row(actor_id)]

    def row(self, actor_id):
        return int(np.flatnonzero(self.snapshot.actors["id"] == actor_id)[0])

    def label(self, actor_id):
        return self.tick.labels[self.row(actor_id)]

    def speed_mps(self, actor_id):
        return math.hypot(self.actor(actor_id).vx_mps, self.actor(actor_id).vy_mps)

    def from_pose_m(self, actor_id, pose):
        """How far ahead of a pose, and how far to its right."""
        dx, dy = self.actor(actor_id).x_m - pose.x_m, self.actor(actor_id).y_m - pose.y_m
        cos, sin = math.cos(pose.yaw_rad), math.sin(pose.yaw_rad)
        return dx * cos + dy * sin, dy * cos - dx * sin

    def mean_kmh(self):
        tally = self.fleet.tally()
        return 3.6 * tally["distance_m"].sum() / tally["time_s"].sum()
