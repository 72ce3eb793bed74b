"""Provokes a stack under test, and says what happened and who was at fault."""
