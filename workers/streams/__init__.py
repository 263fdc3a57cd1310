"""Where events come from and outcomes go: Kafka, or a file."""
