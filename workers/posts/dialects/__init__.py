"""The events of other networks, each turned into the fields of our own posts."""
