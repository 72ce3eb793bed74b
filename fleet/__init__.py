"""Drivers: what they do on every tick, and how they decide."""
