"""The results folder. Parquet is the record; docs/results.md describes the layout."""
