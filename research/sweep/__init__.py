"""The logic of a sweep, from queue entries to verdicts. The flows only connect its parts."""
