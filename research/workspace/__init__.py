"""Folders named by their content: snapshots of a project, and the changes laid over them."""
