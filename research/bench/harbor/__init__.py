"""Reads the job folders that Harbor writes."""
