"""The score of one benchmark study, and the comparison of two. See docs/reference/bench-scores.md."""
