"""Files of posts, read for feeding, scoring and training."""
