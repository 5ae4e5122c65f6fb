"""The project's one ledger, and what charges it. docs/budget.md describes it for users."""
