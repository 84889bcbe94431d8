"""One module for each record format."""
