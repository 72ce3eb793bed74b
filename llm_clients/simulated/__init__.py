"""Rules behind a real HTTP endpoint, with chosen latency, limits and faults. Not a language model."""
