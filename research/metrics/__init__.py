"""Reads metrics from what a command printed or wrote. `readers` has a module for each format."""
