"""The loop, and the order of a checkpoint."""
