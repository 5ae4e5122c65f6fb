"""The `infer` flow's logic, which proposes and checks invariants of a P program. See docs/reference/infer.md."""
