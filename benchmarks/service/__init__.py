"""Measures the service on a real broker. docs/performance.md gives the method."""
