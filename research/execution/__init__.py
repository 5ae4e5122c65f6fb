"""Executes one run: an executor process takes a spec, opens and closes a sandbox, and returns a result."""
