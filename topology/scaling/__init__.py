"""How many detectors there should be."""
