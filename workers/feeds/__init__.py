"""Bridges from live social networks into the posts topic."""
