"""Roster, identities, wiring, comms and work lanes."""
