"""What can go wrong with a map or a world. Each message is one line that names the cause."""


class WorldError(Exception):
    """The world failed: a dead server, a refused call."""


class BadWorldInput(WorldError, ValueError):
    """The user asked for something that this map or world cannot give."""
