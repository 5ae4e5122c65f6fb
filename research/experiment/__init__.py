"""What sweep, compare and climb share, from a baseline to a verdict.

`pinner` fixes the inputs, and `gate` refuses what needs no run. `evidence` reads stored runs as samples and faults.
`doubts` can take a measured result away, and `assessment` turns all that into a verdict's fields.
"""
