"""Runs: the step scheduler, conditions and templates."""
