"""Random numbers that belong to one driver, so that its choices do not depend on the rest of the fleet."""

import numpy as np

from world.compiled import Row, inner

_MULTIPLIER, _INCREMENT, _LOW_BITS = np.uint64(6364136223846793005), np.uint64(1442695040888963407), np.uint64(32)


@inner
def roll(me: Row) -> float:
    """Uniform in [0, 1): the top bits of Knuth's MMIX generator."""
    me.chance = me.chance * _MULTIPLIER + _INCREMENT
    return float(me.chance >> _LOW_BITS) / 2.0**32
