"""The supervisor behind `hoaxwatch run`, and the status that it publishes."""
