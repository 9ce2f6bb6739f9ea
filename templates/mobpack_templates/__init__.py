"""Starter teams, and the page and console of a web bundle."""
