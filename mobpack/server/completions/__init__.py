"""A served team as a model of the Chat Completions API."""
