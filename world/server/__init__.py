"""The embedded world behind CARLA's wire protocol."""
