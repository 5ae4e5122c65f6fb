"""What sweep, compare and climb share, from a baseline to a verdict.

`pinner` fixes the inputs, and `gate` refuses what needs no run. `evidence` reads stored runs as samples and faults.
`verdicts` turns those into a verdict's fields, and says where a new verdict goes.
"""
