"""Frozen inputs, and what people pin on them: baselines, constraints and their names."""
