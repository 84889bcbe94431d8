"""Sketches that keep a hash-threshold sample, which merges without loss."""
