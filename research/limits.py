"""How much input the harness takes. docs/hypotheses.md lists these for users."""

MIB = 2**20
GIB = 2**30

QUEUE_BYTES = 256 * MIB
QUEUE_ENTRIES = 100_000
PARENT_DEPTH = 100
WORKSPACE_FILES = 500_000
WORKSPACE_BYTES = 8 * GIB
PARSED_FILE_BYTES = 16 * MIB
"""The gate leaves a larger changed file unparsed."""
KEPT_OUTPUT_BYTES = 8 * MIB
"""Metrics are looked for in this much of the end of a run's output."""
EXPORT_BYTES = 128 * MIB
SOLUTION_BYTES = 16 * MIB
"""Of all that one candidate of a search changes."""
EVALUATIONS = 20_000
YAML_BYTES = 8 * MIB
TASKS = 20_000
ATTEMPTS = 1_000
"""Of one task."""
TRIALS = 500_000
"""Tasks times attempts."""
P_FILES = 5_000
P_BYTES = 32 * MIB
MONITORS = 10_000
MONITOR_CHARS = 100_000
STORED_TAIL_CHARS = 4_000
