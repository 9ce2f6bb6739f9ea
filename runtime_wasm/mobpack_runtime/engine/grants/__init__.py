"""What the holder of a grant owns and has spent. Only a mob that has a payer imports this."""
