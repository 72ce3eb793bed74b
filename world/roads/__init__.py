"""OpenDRIVE to lane graph, signals and conflicts."""
