"""`mobpack chat`: a conversation in which each message is a run on one mob."""
