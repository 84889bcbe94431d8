"""Describes the places in a record that a sketch can look at, such as `value.user | lower`."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal


class Each(Enum):
    """This is the step `[*]`, which takes every element of a list."""

    ELEMENT = "*"


@dataclass(frozen=True)
class Lookup:
    """This is the step `[key=service.name]`. It takes the first element with such a member."""

    member: str
    text: str


@dataclass(frozen=True)
class Call:
    """A call is a step that works on the value, such as `| lower` or `| split(",")`."""

    name: str
    arguments: tuple[str | int, ...] = ()


Root = Literal["key", "value", "topic", "partition", "size", "header"]
Step = str | int | Each | Lookup | Call


@dataclass(frozen=True)
class FieldPath:
    """A path is a part of the record and the steps into it. A header's name is the first step."""

    root: Root
    steps: tuple[Step, ...] = ()

    def then(self, *steps: Step) -> "FieldPath":
        """Returns the path with these steps added."""
        return FieldPath(self.root, (*self.steps, *steps))

    def until(self, stop: int) -> "FieldPath":
        """Returns the path with only the steps before this index."""
        return FieldPath(self.root, self.steps[:stop])

    @property
    def calls(self) -> list[tuple[int, Call]]:
        """Returns the steps that are calls, each with its index among all steps."""
        return [(at, step) for at, step in enumerate(self.steps) if isinstance(step, Call)]


@dataclass(frozen=True)
class Composite:
    """A composite is several fields that together make one key."""

    parts: tuple["Field", ...]


@dataclass(frozen=True)
class First:
    """This field is the first of its choices that a record has."""

    choices: tuple["Field", ...]


Field = FieldPath | Composite | First
