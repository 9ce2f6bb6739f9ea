"""Mob definitions: their types, parsing and diagnostics."""
