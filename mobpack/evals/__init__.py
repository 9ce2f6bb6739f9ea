"""Measuring how good a team is, by running a file of cases on real models.

A *side* is a team with a model, and an evaluation has one or two. A *trial* is one run of one case
on one side. `running.py` is the way in.
"""
