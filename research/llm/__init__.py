"""What the flows share to ask a model: the choice of model, prompts, charged requests and edits. See docs/models.md."""
