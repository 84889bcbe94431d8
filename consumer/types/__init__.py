"""One module for each sketch type."""
