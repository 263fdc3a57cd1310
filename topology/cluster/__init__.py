"""Ray: its quiet start, the actors, and where they go."""
