"""Sandboxes made with Docker, through docker-py."""
