"""Many runs over a grid of settings and seeds, with one limit on the model for them all."""
