"""Faults thrown at the real service, and a checker of what it made of them. `make chaos` is the long run."""
