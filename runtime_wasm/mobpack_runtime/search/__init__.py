"""Ranked search over texts, and the index of a pack's assets that a build ships.

The index is plain data that Python reads. A database file would have to be fetched whole, and
would differ with the version of SQLite that wrote it.
"""
