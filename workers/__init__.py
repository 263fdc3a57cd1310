"""What one process does: read, fetch, score, commit, index. Knows no Ray."""
