"""Roads and physics. Knows nothing of language models."""
