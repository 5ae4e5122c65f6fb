"""The project's one ledger, and what charges it. docs/reference/budget.md describes it for users."""
