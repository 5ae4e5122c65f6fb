"""The public name of a benchmark's audit, which lives in `research.bench.audit`."""

from research.bench.audit import audit

__all__ = ["audit"]
