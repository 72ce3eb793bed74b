"""What can go wrong with drivers. Each message is one line that names the cause."""


class FleetError(Exception):
    pass


class BadFleetInput(FleetError, ValueError):
    """A persona, guideline, option or call that makes no sense."""
