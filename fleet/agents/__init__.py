"""Every decision, async: prompts, memory, the scheduler and the coach."""
