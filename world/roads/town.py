"""The built-in town."""

from functools import lru_cache

from world.errors import BadWorldInput
from world.roads.town_plan import plan_town

DEFAULT_SIZE = 4
SIZES = range(2, 41)


@lru_cache(maxsize=2)
def town_opendrive(size: int = DEFAULT_SIZE) -> str:
    """A closed town of `size` blocks each way. The same size always gives the same text."""
    if size not in SIZES:
        raise BadWorldInput(f"the town's size is from {SIZES[0]} to {SIZES[-1]} blocks each way, not {size}")
    from world.roads.town_opendrive import write_town  # scenariogeneration is slow to import

    return write_town(plan_town(size))
