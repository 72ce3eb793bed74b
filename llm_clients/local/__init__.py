"""A real small model in a llama.cpp child process."""
