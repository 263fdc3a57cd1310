"""The ways in which a file holds its records: compressed or not, as JSON or as a table."""
