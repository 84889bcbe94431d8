"""The places in a record that a sketch can look at."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal


class Each(Enum):
    """The step `[*]`: every element of a list."""

    ELEMENT = "*"


Root = Literal["key", "value", "topic", "partition", "size", "header"]
Step = str | int | Each


@dataclass(frozen=True)
class FieldPath:
    """A part of the record and the steps into it. A header's name is its only step."""

    root: Root
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Composite:
    """Several fields that together make one key."""

    parts: tuple["Field", ...]


@dataclass(frozen=True)
class First:
    """The first of several fields that is present."""

    choices: tuple["Field", ...]


Field = FieldPath | Composite | First
