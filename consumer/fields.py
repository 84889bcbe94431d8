"""The places in a record that a sketch can look at."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal


class Each(Enum):
    """The step `[*]`: every element of a list."""

    ELEMENT = "*"


@dataclass(frozen=True)
class Lookup:
    """The step `[key=service.name]`: the first element of a list whose member has this text."""

    member: str
    text: str


@dataclass(frozen=True)
class Call:
    """A step that works on the value, such as `| lower` or `| split(",")`."""

    name: str
    arguments: tuple[str | int, ...] = ()


Root = Literal["key", "value", "topic", "partition", "size", "header"]
Step = str | int | Each | Lookup | Call


@dataclass(frozen=True)
class FieldPath:
    """A part of the record and the steps into it. A header's name is its first step."""

    root: Root
    steps: tuple[Step, ...] = ()

    def then(self, *steps: Step) -> "FieldPath":
        return FieldPath(self.root, (*self.steps, *steps))

    def until(self, stop: int) -> "FieldPath":
        """With the steps before this index."""
        return FieldPath(self.root, self.steps[:stop])

    @property
    def calls(self) -> list[tuple[int, Call]]:
        """With their indexes among the steps."""
        return [(at, step) for at, step in enumerate(self.steps) if isinstance(step, Call)]


@dataclass(frozen=True)
class Composite:
    """Several fields that together make one key."""

    parts: tuple["Field", ...]


@dataclass(frozen=True)
class First:
    """The first of several fields that is present."""

    choices: tuple["Field", ...]


Field = FieldPath | Composite | First
