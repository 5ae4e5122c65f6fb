"""The demo, an example and the JSON Schema, installed as `research.hypotheses`."""
