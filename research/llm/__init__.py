"""What the flows share to ask a model: the choice of model, prompts and charged requests. See docs/models.md."""
