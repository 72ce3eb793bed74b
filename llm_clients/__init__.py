"""Model endpoints, their limits and prices. Knows nothing of driving."""
