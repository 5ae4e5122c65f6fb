"""Forbidden lookups: stopped at run time where that is possible, and looked for afterwards."""
