"""The journal: append-only streams with group commit, over a platform's `Store`."""
