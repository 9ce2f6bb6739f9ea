"""Models that need no provider: the rehearsal, and recording and replay."""
