"""Runs commands in isolation. Each backend is a package here that implements `contract`, as `docker` does."""
