"""The CPU world: vehicle dynamics, lights, walkers and contacts."""
