"""Telling whether two images are the same picture."""
