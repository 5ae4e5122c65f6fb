"""The tables, plots and page frame that every flow's report uses."""
