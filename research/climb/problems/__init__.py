"""The bundled problems. Each has a baseline with declared parameters, so a search needs no model."""
