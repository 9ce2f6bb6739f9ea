"""Runs beside a pack's code, in a child process or a second worker, on the standard library alone.

There its name is `mobpack_serving`, so its modules import one another by relative names.
"""
