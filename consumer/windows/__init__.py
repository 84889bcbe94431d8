"""Panes, progress and grouping."""
