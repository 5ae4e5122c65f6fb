"""As much of the P language as it takes to read declarations and to rewrite monitors."""
