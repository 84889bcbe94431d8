"""This package turns the YAML file and the flags into frozen specs."""
