"""Pack a team of LLM agents into one signed file, and run it."""
