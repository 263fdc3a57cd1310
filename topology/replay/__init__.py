"""History through the real detectors: one driver reads, selects, paces and writes; actors score."""
