"""Reviews: a person labels a picture once, and its reposts follow."""
