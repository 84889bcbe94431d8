"""Holds a field's values as a column, and reads them as keys, numbers or times, or by steps."""
