"""What sweep, compare and climb share: arms, pinning, the gate, samples, and verdicts from stored runs."""
