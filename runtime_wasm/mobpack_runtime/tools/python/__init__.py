"""A pack's Python tools. They run in other interpreters, which a platform supplies."""
