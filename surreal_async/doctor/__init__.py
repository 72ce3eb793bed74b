"""Checks of a user's own server and endpoint."""
