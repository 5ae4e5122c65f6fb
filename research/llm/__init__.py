"""What the flows share to ask a model: its choice, prompts and charged requests. See docs/reference/models.md."""
