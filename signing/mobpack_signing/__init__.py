"""Digests, signature envelopes, keys and trust decisions."""
