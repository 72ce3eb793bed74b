"""`surreal profile`: how many cars an endpoint can drive, how well, and at what cost."""
