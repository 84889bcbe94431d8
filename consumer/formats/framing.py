"""How a record names its schema in a Schema Registry."""

PREFIX_MAGIC = b"\x00"
PREFIX_LENGTH = 5
