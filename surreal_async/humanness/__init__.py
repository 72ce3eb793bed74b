"""How far a run's driving is from recorded human driving."""
