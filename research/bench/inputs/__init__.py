"""Finds and pins what a benchmark's seal covers: its tasks, its agent and the version of its model."""
