"""The service on a cluster whose brokers are slow, old, managed, cut off or dead."""
