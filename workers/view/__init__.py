"""Redis as a view of the verdicts topic."""
