"""Decodes the keys and values of records. `catalog.py` lists the formats."""
