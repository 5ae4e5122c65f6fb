"""Baselines, the constraints that a benchmark must meet, and the names of both."""
