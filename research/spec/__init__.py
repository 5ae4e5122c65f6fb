"""What users write: the queue, `research.toml` and options."""
