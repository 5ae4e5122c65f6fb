"""Sandboxes made with bubblewrap, which show the host's system folders and the project's interpreter."""
