"""Reading and verifying packs."""
