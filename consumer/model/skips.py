"""Why a sketch did not take a record in. The values are the `reason` label."""

from enum import StrEnum


class Skip(StrEnum):
    MISSING = "missing"
    """The field is absent or null, or its list is empty."""
    TOMBSTONE = "tombstone"
    """The record has no value, and the sketch looks at the value."""
    FILTERED = "filtered"
    """The record does not match `where`."""
    MALFORMED = "malformed"
    """The key or value cannot be decoded in the stream's format."""
    UNKNOWN_SCHEMA = "unknown_schema"
    """The record names a schema that the registry lacks, that cannot be used, or that is not the
    stream's schema file."""
    NO_MATCH = "no_match"
    """The stream's `pattern` is not found in the value, or that of a `match` step."""
    SEVERAL_LINES = "several_lines"
    """The stream's `pattern` is found in more than one line of the value."""
    BAD_STEP = "bad_step"
    """One of the field's steps cannot take the value."""
    WRONG_SHAPE = "wrong_shape"
    """`ne` or `not_in` meets an object, a list or binary data, and so can say nothing."""
    BAD_WEIGHT = "bad_weight"
    """The weight is absent, negative or not a finite number."""
    BAD_ADDRESS = "bad_address"
    """The sketch has a `prefix`, and the field is not an IP address."""
    TOO_LARGE = "too_large"
    """The record is past a limit on size, nesting, list length or key length."""
    BAD_ELEMENT = "bad_element"
    """Counts elements, not records: those that `[*]` left out of a record that was taken in."""
    LATE = "late"
    """The record is older than every window of the sketch."""
    BACKFILL = "backfill"
    """The record had left the sketch's windows when a backfill read it, and was not looked into."""


class SkipError(Exception):
    """Raised while one value is read, to skip it under this reason."""

    def __init__(self, reason: Skip) -> None:
        self.reason = reason
