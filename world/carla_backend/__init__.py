"""A CARLA server as a `World`, through the official client."""
