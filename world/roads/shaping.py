"""Make lanes steerable: no jump or corner within a lane or from one to the next, and evenly spaced points."""

import math
from itertools import product

import numpy as np

from world.compiled import Rows
from world.roads.strips import SAMPLE, TIGHTEST_RADIUS_M, Strip, arc_m, resample

JUMP_M = 0.3
BLEND_M_PER_M = 8.0  # of lane, for each metre that it is moved sideways
SHORTEST_BLEND_M = 6.0
CURVATURE_SPAN_M = 3.0
FINE_STEP_M = 0.5
CORNER_STEPS = (4, 6, 8, 11, 14, 18, 24)  # how far the rounding of a corner may reach each way


class Run:
    """Lanes that follow each other with no fork or merge, as one line."""

    def __init__(self, strips: list[Strip]) -> None:
        self.strips = strips
        self.samples = np.concatenate([strip.samples for strip in strips], dtype=SAMPLE)
        # From here on `s_m` counts strips, so that they can be told apart again however the line is moved.
        self.samples["s_m"] = np.concatenate([i + np.linspace(0, 1, len(s.samples)) for i, s in enumerate(strips)])
        self._blend_jumps()
        self._space_evenly()

    @property
    def length_m(self) -> float:
        return float(arc_m(self.samples["at"])[-1])

    def pose(self, at_end: bool) -> tuple[complex, complex]:
        sample = self.samples[-1 if at_end else 0]
        return sample.at, sample.along

    def move_end(self, at_end: bool, at: complex, along: complex) -> None:
        """Bring one end to a position and direction, fading out along the line and leaving the other end alone."""
        samples = self.samples[::-1] if at_end else self.samples
        shift, swing = at - samples[0].at, along - samples[0].along
        along_m = arc_m(samples["at"])
        blend_m = max(min(max(SHORTEST_BLEND_M, BLEND_M_PER_M * abs(shift)), along_m[-1]), 1e-6)
        part = np.minimum(along_m / blend_m, 1.0)
        swing_m = min(blend_m, SHORTEST_BLEND_M)
        near = np.minimum(along_m / swing_m, 1.0)
        samples["at"] += shift * (1 - _ease(part)) + swing * swing_m * near * (1 - near) ** 2 * (-1 if at_end else 1)
        samples["along"][0] = along

    def finish(self) -> None:
        """Hand each strip its final points."""
        self._space_evenly()
        self._round_corners()
        along_m = arc_m(self.samples["at"])
        known_m, heading_rad = self._headings(along_m)
        borders_m = np.interp(np.arange(len(self.strips) + 1), self.samples["s_m"], along_m)
        borders_m[[0, -1]] = 0.0, along_m[-1]
        for strip, start_m, end_m in zip(self.strips, borders_m, borders_m[1:], strict=False):
            wanted_m = np.linspace(start_m, end_m, max(math.ceil(end_m - start_m), 1) + 1)
            own = resample(strip.samples, _shares(arc_m(strip.samples["at"])), _shares(wanted_m))
            own["at"] = np.interp(wanted_m, along_m, self.samples["at"])
            own["along"] = np.exp(1j * np.interp(wanted_m, known_m, heading_rad))
            behind_m = np.maximum(wanted_m - CURVATURE_SPAN_M / 2, 0.0)
            ahead_m = np.minimum(wanted_m + CURVATURE_SPAN_M / 2, along_m[-1])
            bend_rad = np.interp(ahead_m, known_m, heading_rad) - np.interp(behind_m, known_m, heading_rad)
            strip.samples, strip.curvature_per_m = own, bend_rad / np.maximum(ahead_m - behind_m, 1.0)

    def _blend_jumps(self) -> None:
        """Spread each sideways step over the line around it, and drop points that go backwards."""
        at, along = self.samples["at"], self.samples["along"]
        way = np.exp(1j * np.angle(along[1:] + along[:-1]))
        steps = np.diff(at) / way
        along_m = np.concatenate([[0.0], np.cumsum(np.maximum(steps.real, 1e-9))])
        for i in np.flatnonzero(abs(steps.imag) > np.clip(abs(steps.real) / 2, 0.02, JUMP_M * 2)):
            reach_m = max(SHORTEST_BLEND_M, BLEND_M_PER_M * abs(steps[i].imag)) / 2
            start_m, end_m = max(along_m[i] - reach_m, 0.0), min(along_m[i + 1] + reach_m, along_m[-1])
            eased = _ease(np.clip((along_m - start_m) / (end_m - start_m), 0, 1))
            at += 1j * steps[i].imag * way[i] * (eased - (np.arange(len(at)) > i))
        progress_m = np.concatenate([[0.0], np.cumsum(steps.real)])
        kept = (np.diff(np.maximum.accumulate(progress_m), prepend=-1) > 0.002) & (progress_m < progress_m[-1] - 0.002)
        kept[[0, -1]] = True
        self.samples = self.samples[kept]
        self._aim_ends()

    def _aim_ends(self) -> None:
        """The library's headings miss part of a lane's drift across the road, so take them from the points."""
        at = self.samples["at"]
        along_m = arc_m(at)
        if along_m[-1] > 2:
            for end, ends_m in ((0, np.array([0, 1, 2])), (-1, along_m[-1] - np.array([0, 1, 2]))):
                tip, near, far = np.interp(ends_m, along_m, at)
                slope = (4 * near - 3 * tip - far) * (-1 if end else 1)
                self.samples["along"][end] = np.exp(1j * np.angle(slope))

    def _space_evenly(self) -> None:
        along_m = arc_m(self.samples["at"])
        count = max(math.ceil(along_m[-1] / FINE_STEP_M), 2) + 1
        self.samples = resample(self.samples, along_m, np.linspace(0, along_m[-1], count))

    def _round_corners(self) -> None:
        """Replace each corner that is too tight for a car by the shortest smooth curve that is not."""
        at, ends = self.samples["at"], self.samples["along"][[0, -1]]
        along = np.concatenate([ends[:1], np.exp(1j * np.angle(at[2:] - at[:-2])), ends[1:]])
        tightness = np.pad(_curvatures_per_m(at), 1) * TIGHTEST_RADIUS_M
        while tightness[corner := int(tightness.argmax())] > 1.1:
            spans = {(max(corner - a, 0), min(corner + b, len(at) - 1)) for a, b in product(CORNER_STEPS, repeat=2)}
            curves = {(i, j): _curve(at[i], along[i], at[j], along[j], j - i + 1) for i, j in sorted(spans)}
            scores = {span: _curvatures_per_m(curve).max() * TIGHTEST_RADIUS_M for span, curve in curves.items()}
            i, j = min(curves, key=lambda span: (max(round(scores[span], 1), 1.0), span[1] - span[0]))
            if scores[i, j] < tightness[corner]:
                at[i : j + 1] = curves[i, j]
                along[i + 1 : j] = np.exp(1j * np.angle(at[i + 2 : j + 1] - at[i : j - 1]))
            tightness[i : j + 1] = 0.0
        self._space_evenly()

    def _headings(self, along_m: Rows) -> tuple[Rows, Rows]:
        """Distances along the line, and the unwrapped heading at each."""
        at, along = self.samples["at"], self.samples["along"]
        chords = at[2:] - at[:-2] if along_m[-1] > 1 else at[:0]
        known_m = along_m if len(chords) else along_m[[0, -1]]
        return known_m, np.unwrap(np.angle(np.concatenate([along[:1], chords, along[-1:]])))


def shape(strips: list[Strip]) -> None:
    runs = _runs(strips)
    starting = {run.strips[0]: run for run in runs}
    ending = {run.strips[-1]: run for run in runs}
    done: set[tuple[Run, bool]] = set()
    for run in runs:
        if (run, True) not in done and run.strips[-1].after:
            ends = [(run, True)]
            for other, at_end in ends:
                if at_end:
                    ends += {
                        (starting[s], False): 0 for s in other.strips[-1].after if (starting[s], False) not in ends
                    }
                else:
                    ends += {(ending[s], True): 0 for s in other.strips[0].before if (ending[s], True) not in ends}
            done.update(ends)
            _meet(ends)
    for run in runs:
        run.finish()


def _meet(ends: list[tuple[Run, bool]]) -> None:
    """Bring linked ends to one pose: that of the lane which the others branch from or flow into."""

    def firmness(end: tuple[Run, bool]) -> tuple[int, bool, float]:
        run, at_end = end
        strip = run.strips[-1 if at_end else 0]
        return len(strip.onward(not at_end)), not strip.junction, run.length_m

    anchor, anchor_end = max(ends, key=firmness)
    pose = anchor.pose(anchor_end)
    for run, at_end in ends:
        run.move_end(at_end, *pose)


def _runs(strips: list[Strip]) -> list[Run]:
    def goes_on(strip: Strip) -> bool:
        return len(strip.after) == 1 and len(strip.after[0].before) == 1

    runs, seen = [], set()
    # Heads first; whatever is left over lies on closed loops.
    for head in sorted(strips, key=lambda strip: any(map(goes_on, strip.before))):
        if head not in seen:
            members = [head]
            while goes_on(members[-1]) and members[-1].after[0] is not head:
                members.append(members[-1].after[0])
            seen.update(members)
            runs.append(Run(members))
    return runs


def _curve(start: complex, leaving: complex, end: complex, arriving: complex, count: int) -> Rows:
    """The cubic Bezier curve between two poses that comes closest to a circular arc."""
    handle_m = abs(end - start) / (3 * math.cos(np.angle(arriving * np.conj(leaving)) / 4) ** 2)
    t = np.linspace(0, 1, count)
    return start + (end - start) * _ease(t) + 3 * handle_m * t * (1 - t) * (leaving * (1 - t) - arriving * t)


def _curvatures_per_m(at: Rows) -> Rows:
    """Unsigned, at all points but the ends."""
    steps = np.diff(at)
    return 2 * abs(np.angle(steps[1:] * steps[:-1].conj())) / (abs(steps[1:]) + abs(steps[:-1]) + 0.1)


def _ease(part: Rows) -> Rows:
    return part * part * (3 - 2 * part)


def _shares(along_m: Rows) -> Rows:
    return (along_m - along_m[0]) / max(along_m[-1] - along_m[0], 1e-9)
