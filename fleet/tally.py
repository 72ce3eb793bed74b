"""Running totals for each driver. Subtract two readings to get a round's."""

from fleet.scene import Action, Source
from world.compiled import record

TALLY = record(
    id="i8",
    time_s="f8",
    distance_m="f8",
    source_s=("f8", (len(Source),)),
    action_s=("f8", (len(Action),)),
    current_s="f8",  # under a model's answer to the scene that it was in
    short_gap_s="f8",  # moving, under 0.6 s behind a leader
    needless_stop_s="f8",  # standing with nothing in the way
    overrides="i8",
    hard_brakes="i8",  # spells of over 4 m/s2
    collisions="i8",
)
