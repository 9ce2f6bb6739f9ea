"""The working parts of one live mob. Private: callers hold a `Mob`, and features a context."""
