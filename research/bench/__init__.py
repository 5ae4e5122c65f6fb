"""Agent benchmarks: specs, tasks in Harbor's format, attempts and scores. See docs/reference/bench.md."""
