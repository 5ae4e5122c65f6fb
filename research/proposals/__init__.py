"""A model's proposals: what it is told, what becomes of its ideas, and their record. See docs/reference/models.md."""
