"""Turns a batch of records into the rows that each sketch takes in."""
