"""What a replay found, as metrics.json and report.html."""
