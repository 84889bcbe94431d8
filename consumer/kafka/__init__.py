"""Kafka clients, as both the source and the state topic need them."""
