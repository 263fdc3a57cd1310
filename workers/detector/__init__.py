"""The detector: the loop that turns events into outcomes."""
