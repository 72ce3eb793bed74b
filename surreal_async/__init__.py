"""Real-time CARLA traffic driven by language models."""
