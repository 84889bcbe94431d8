"""Metrics, the JSON API and the page."""
