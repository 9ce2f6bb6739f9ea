"""What is stored of a mob: its events, and what they fold to. Nothing here does any work."""
