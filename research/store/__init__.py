"""The results folder. Parquet is the record; docs/reference/results.md describes the layout."""
