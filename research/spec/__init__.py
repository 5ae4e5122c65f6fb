"""The formats that users write: the queue, `research.toml` and options."""
