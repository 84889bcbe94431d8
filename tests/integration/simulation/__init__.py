"""Drives the real loop through seeded faults. `make simulate` runs it."""
