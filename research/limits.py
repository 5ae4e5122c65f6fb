"""The limits on the harness's input. docs/reference/limits.md says what each bounds, and what happens past it."""

MIB = 2**20
GIB = 2**30

# Files that users write.
QUEUE_BYTES = 256 * MIB
YAML_BYTES = 8 * MIB
JSON_VALUES = 10_000_000
"""The most values in a JSON file. Each takes some twenty times the memory of its text once parsed."""
NESTING = 100

# Sweeps.
QUEUE_ENTRIES = 100_000
PARENT_DEPTH = 100
ID_LENGTH = 100
NAME_CHARS = 1_000
NETWORK_HOSTS = 256
DIMENSIONS = 256
"""The most parameters in a space. The sampler's tables grow with the square of their number."""
JOBS = 1_024
WATCH_RUNS = 1_000
WORKSPACE_FILES = 500_000
WORKSPACE_BYTES = 8 * GIB
GATED_FILE_BYTES = 16 * MIB
SCANNED_FILE_BYTES = MIB
PARSED_FILE_BYTES = MIB // 4
"""The largest file to parse in this process. Python's parser takes several hundred times its size in memory."""
PARSER_BYTES = 384 * MIB
PARSER_SECONDS = 60
COMPARED_FILE_BYTES = 16 * MIB
COMPARED_LINES = 1_000_000
CHANGES_TABLE_BYTES = 16 * MIB
WATCHED_FILES = 2_000
PROPOSED_VALUE_CHARS = 10_000
"""The longest value that a model may propose. Linux starts no program with a variable over 128 KiB."""

# What a run gives back.
KEPT_OUTPUT_BYTES = 8 * MIB
EXPORT_BYTES = 128 * MIB
STORED_TAIL_CHARS = 4_000
COMPARED_OUTPUT_FILES = 20
COMPARED_OUTPUT_LINES = 400
COMPARED_LINE_CHARS = 1_000
"""An output with more or longer lines is stored with hashes in place of the rest."""
EXTRA_METRICS = 100
MAGNITUDE = 1e150
"""The bound on a metric's value. A larger number overflows when it is squared."""
CONNECTIONS = 256
HEAD_BYTES = 2**16
REFUSALS = 100

# Benchmarks.
TASKS = 20_000
ATTEMPTS = 1_000
TRIALS = 500_000
TASK_STEPS = 1_000
TASK_SEARCH_DEPTH = 6
REWARD_BYTES = MIB
REWARDS = 1_000
TRAJECTORY_BYTES = 64 * MIB
TRAJECTORY_FILES = 256
HARBOR_FILE_BYTES = 512 * MIB
HARBOR_TRAJECTORY_FILES = 1_000

# The audit.
TRACE_CHARS = 256 * MIB
TRACE_DEPTH = 50
SCRIPT_CHARS = MIB
SCRIPT_DEPTH = 24
AUDIT_WORK = 16 * MIB
"""The most characters that the audit reads or expands for one call."""

# Searches and invariants.
SOLUTION_BYTES = 16 * MIB
TUNABLE_BYTES = MIB
EVALUATIONS = 20_000
P_FILES = 5_000
P_BYTES = 32 * MIB
MONITORS = 10_000
MONITOR_CHARS = 100_000

# Agents.
STREAM_BYTES = 64 * MIB
CHANGED_FILES = 10_000
CHANGED_BYTES = 64 * MIB
REPLY_BYTES = 64 * MIB
TOOL_CALLS_PER_REPLY = 256
SUBAGENT_DEPTH = 8
CONVERSATION_BYTES = 256 * MIB
NOTE_CHARS = 1_000_000
TOOL_FILE_BYTES = 64 * MIB
COMMAND_BYTES = 120_000
"""The longest command of an agent. Linux takes 128 KiB in one argument."""
