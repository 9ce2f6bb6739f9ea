"""Holds the programs of a pack to what the operator has granted.

A `Policy` says what one program may use, and a `Sandbox` turns it into a command line. `linux/` is
what that command runs. The only way to the network is `proxy`, which stays in this process.
"""
