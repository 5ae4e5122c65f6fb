"""Invariants of a P program: proposed, checked, and never overclaimed. See docs/reference/infer.md."""
