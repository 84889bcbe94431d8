"""Count-Min: an indexer picks the cells, a storage holds the counters."""
