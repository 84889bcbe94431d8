"""Helpers that tests share: real servers, Kafka in memory, and builders of inputs."""
