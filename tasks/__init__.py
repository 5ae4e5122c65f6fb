"""The six Prefect tasks. Each adds a cache key and a name to one call into the rest of `research`."""

import os

# Prefect reads this as it is imported, and would otherwise send usage events.
os.environ.setdefault("DO_NOT_TRACK", "1")

from research.tasks.sweep import aggregate, judge, propose, rank, static_gate

__all__ = ["aggregate", "judge", "propose", "rank", "static_gate"]
