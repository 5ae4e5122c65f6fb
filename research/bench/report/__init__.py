"""The bench flow's HTML report and its tables for the terminal."""
