"""Reading metrics from what a command printed or wrote."""
