"""Car-following features, counted into histograms as samples stream by.

Each car's last few seconds sit in a ring, and a sample is judged once those around it have arrived.
So memory depends on the number of cars and not on the length of the run.
"""

from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from surreal_async.humanness.samples import SAMPLE_S
from world.compiled import Row, Rows, inner, kernel, record
from world.roads.network import NONE


class Feature(IntEnum):
    SLOW_TIME_GAP = 0
    TIME_GAP = 1
    DRIVER_TIME_GAP = 2
    STANDSTILL_GAP = 3
    STARTUP_DELAY = 4
    TIME_TO_COLLISION = 5
    ACCELERATION = 6
    DECELERATION = 7
    JERK = 8


LOWEST, BIN, BINS = -10.0, 0.005, 8001  # one scale serves all features
MEDIAN_BINS = 500
LONGEST_TIME_GAP_S = 6.0
LONGEST_STANDSTILL_GAP_M = 10.0
LONGEST_STARTUP_S = 6.0
# In samples
HALF_WINDOW = 7
SHORTEST_TRACK = 30
SHORTEST_SPELL = 20
SHORTEST_STOP = 10
FEWEST_TIME_GAPS = 50
RING = 64
NEVER = -1

# Savitzky-Golay filters of order 2, per sample: the fitted parabola's value and slope, and that slope's slope.
SMOOTH, SLOPE, _ = np.linalg.pinv(np.vander(np.arange(-HALF_WINDOW, HALF_WINDOW + 1), 3, increasing=True)).copy()
SLOPE_OF_SLOPE = np.convolve(SLOPE, SLOPE)

TRACK = record(
    id="i8",
    count="i8",
    speeds_mps=("f4", RING),
    leaders_mps=("f4", RING),
    gaps_m=("f4", RING),
    leader_ids=("i8", RING),
    time_gaps=("i4", MEDIAN_BINS),
    stop_gaps=("i4", MEDIAN_BINS),
    stopped_for="i8",
    leader_left_at="i8",
    left_at="i8",
    spell_start="i8",  # NEVER unless it has one leader for long enough
    starting="?",  # it has stopped behind its leader, and at least one of them has yet to leave
)


def count_features(batches: Iterable[Rows]) -> Rows:
    """A histogram for each Feature, from arrays of SAMPLE by rising time."""
    counts = np.zeros((len(Feature), BINS), np.int64)
    tracks, period_s = np.zeros(0, TRACK), SAMPLE_S
    for samples in batches:
        ids = np.unique(samples["actor_id"])
        if frames := np.count_nonzero(np.diff(samples["t_s"])):
            period_s = max(SAMPLE_S, float(np.ptp(samples["t_s"]) / frames))  # a world may step more slowly
        if not np.array_equal(ids, tracks["id"]):
            staying, earlier = np.isin(tracks["id"], ids), tracks
            _finish(earlier[~staying], period_s, counts)
            tracks = np.zeros(len(ids), TRACK)
            tracks["id"] = ids
            tracks[np.isin(ids, earlier["id"])] = earlier[staying]
        _advance(tracks, np.searchsorted(ids, samples["actor_id"]), samples, period_s, counts)
    _finish(tracks, period_s, counts)
    return counts


def quantiles(histogram: Rows, percentiles: Rows) -> Rows:
    return LOWEST + BIN * np.searchsorted(np.cumsum(histogram), percentiles / 100 * histogram.sum())


@kernel
def _advance(tracks: Rows, rows: Rows, samples: Rows, period_s: float, counts: Rows) -> None:
    for i in range(len(samples)):
        track, sample = tracks[rows[i]], samples[i]
        slot = track.count % RING
        track.speeds_mps[slot], track.leaders_mps[slot] = sample.speed_mps, sample.leader_mps
        track.gaps_m[slot], track.leader_ids[slot] = sample.gap_m, sample.leader_id
        track.count += 1
        if track.count >= SHORTEST_TRACK:
            _judge(track, track.count - SHORTEST_TRACK, period_s, counts)


@kernel
def _finish(tracks: Rows, period_s: float, counts: Rows) -> None:
    for i in range(len(tracks)):
        track = tracks[i]
        if track.count >= SHORTEST_TRACK:
            for at in range(track.count - SHORTEST_TRACK + 1, track.count):
                _judge(track, at, period_s, counts)
            _end_stop(track, counts)
            if _total(track.time_gaps) >= FEWEST_TIME_GAPS:
                _add(counts[Feature.DRIVER_TIME_GAP.value], _median(track.time_gaps) * LONGEST_TIME_GAP_S)


@inner
def _judge(track: Row, at: int, period_s: float, counts: Rows) -> None:
    margin = min(at, track.count - 1 - at)
    speed_mps = _filtered(track.speeds_mps, at, SMOOTH) if margin >= HALF_WINDOW else track.speeds_mps[at % RING]
    if 1 < speed_mps < 15 and margin >= HALF_WINDOW:
        accel_mps2 = _filtered(track.speeds_mps, at, SLOPE) / period_s
        if abs(accel_mps2) > 0.1:
            _add(counts[Feature.ACCELERATION.value if accel_mps2 > 0 else Feature.DECELERATION.value], abs(accel_mps2))
        if margin >= 2 * HALF_WINDOW:
            _add(counts[Feature.JERK.value], abs(_filtered(track.speeds_mps, at, SLOPE_OF_SLOPE)) / period_s**2)
    leader_id = track.leader_ids[at % RING]
    if at == 0 or leader_id != track.leader_ids[(at - 1) % RING]:
        _end_stop(track, counts)
        track.starting = False
        track.spell_start = at if leader_id != NONE and _keeps_leader(track, at, SHORTEST_SPELL - 1) else NEVER
    if track.spell_start != NEVER:
        inside = at - track.spell_start >= HALF_WINDOW and _keeps_leader(track, at, HALF_WINDOW)
        leader_mps = _filtered(track.leaders_mps, at, SMOOTH) if inside else track.leaders_mps[at % RING]
        _follow(track, speed_mps, leader_mps, track.gaps_m[at % RING], counts)
        _stand(track, speed_mps, leader_mps, track.gaps_m[at % RING], counts)
        _start(track, at, speed_mps, leader_mps, period_s, counts)


@inner
def _follow(track: Row, speed_mps: float, leader_mps: float, gap_m: float, counts: Rows) -> None:
    time_gap_s = gap_m / speed_mps
    if not (2 <= speed_mps < 15 and 0 < gap_m <= 50 and time_gap_s <= LONGEST_TIME_GAP_S):
        return
    if speed_mps < 10:
        _add(counts[Feature.SLOW_TIME_GAP.value if speed_mps < 5 else Feature.TIME_GAP.value], time_gap_s)
    if speed_mps >= 5:
        track.time_gaps[min(int(time_gap_s / LONGEST_TIME_GAP_S * MEDIAN_BINS), MEDIAN_BINS - 1)] += 1
    if gap_m < 20 * (speed_mps - leader_mps):
        _add(counts[Feature.TIME_TO_COLLISION.value], gap_m / (speed_mps - leader_mps))


@inner
def _stand(track: Row, speed_mps: float, leader_mps: float, gap_m: float, counts: Rows) -> None:
    if speed_mps < 0.3 and leader_mps < 0.3 and 0 < gap_m < LONGEST_STANDSTILL_GAP_M:
        track.stop_gaps[int(gap_m / LONGEST_STANDSTILL_GAP_M * MEDIAN_BINS)] += 1
        track.stopped_for += 1
    else:
        _end_stop(track, counts)


@inner
def _end_stop(track: Row, counts: Rows) -> None:
    if track.stopped_for == 0:
        return
    same_stop = track.starting and track.left_at == NEVER and track.leader_left_at == NEVER  # they only crept
    if track.stopped_for >= SHORTEST_STOP and not same_stop:
        _add(counts[Feature.STANDSTILL_GAP.value], _median(track.stop_gaps) * LONGEST_STANDSTILL_GAP_M)
        track.starting, track.left_at, track.leader_left_at = True, NEVER, NEVER
    track.stopped_for = 0
    for i in range(MEDIAN_BINS):
        track.stop_gaps[i] = 0


@inner
def _start(track: Row, at: int, speed_mps: float, leader_mps: float, period_s: float, counts: Rows) -> None:
    if not track.starting:
        return
    if speed_mps > 1 and track.left_at == NEVER:
        track.left_at = at
    if leader_mps > 1 and track.leader_left_at == NEVER:
        track.leader_left_at = at
    if track.left_at != NEVER and track.leader_left_at != NEVER:
        track.starting = False
        delay_s = (track.left_at - track.leader_left_at) * period_s
        if abs(delay_s) < LONGEST_STARTUP_S + period_s / 2:
            _add(counts[Feature.STARTUP_DELAY.value], delay_s)


@inner
def _keeps_leader(track: Row, at: int, samples: int) -> bool:
    kept = at + samples < track.count
    for later in range(at + 1, at + samples + 1):
        kept &= track.leader_ids[later % RING] == track.leader_ids[at % RING]
    return kept


@inner
def _filtered(ring: Rows, at: int, weights: Rows) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * ring[(at - len(weights) // 2 + i) & (RING - 1)]
    return total


@inner
def _add(histogram: Rows, value: float) -> None:
    histogram[min(max(int((value - LOWEST) / BIN + 0.5), 0), BINS - 1)] += 1


@inner
def _total(histogram: Rows) -> int:
    total = 0
    for i in range(len(histogram)):
        total += histogram[i]
    return total


@inner
def _median(histogram: Rows) -> float:
    """As a share of the histogram's range."""
    left, i = _total(histogram) / 2 - histogram[0], 0
    while left > 0:
        i += 1
        left -= histogram[i]
    return (i + 0.5) / len(histogram)
