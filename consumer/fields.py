"""Describes the places in a record that a sketch can look at, such as `value.user | lower`."""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Literal

from msgspec import Struct


class Each(Enum):
    """This is the step `[*]`, which takes every element of a list."""

    ELEMENT = "*"


class Lookup(Struct, frozen=True):
    """This is the step `[key=service.name]`. It takes the first element with such a member."""

    member: str
    text: str


class Call(Struct, frozen=True):
    """A call is a step that works on the value, such as `| lower` or `| split(",")`."""

    name: str
    arguments: tuple[str | int, ...] = ()


Root = Literal["key", "value", "topic", "partition", "size", "header", "delay", "decode_error"]
Step = str | int | Each | Lookup | Call


class FieldPath(Struct, frozen=True):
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


class Composite(Struct, frozen=True):
    """A composite is several fields that together make one key."""

    parts: tuple["Field", ...]


class First(Struct, frozen=True):
    """This field is the first of its choices that a record has."""

    choices: tuple["Field", ...]


Field = FieldPath | Composite | First
Scope = FieldPath | None
"""A column has an entry for each element at a path that ends in `[*]`, or else for each record."""


def paths_of(field: Field) -> Iterator[FieldPath]:
    """Yields every path within a field, which may be a list of fields or a choice among them."""
    if isinstance(field, FieldPath):
        yield field
    else:
        inner_fields = field.parts if isinstance(field, Composite) else field.choices
        for inner in inner_fields:
            yield from paths_of(inner)


def with_steps(field: Field, *steps: Step) -> Field:
    """Returns a path, or a choice among paths, with these steps added."""
    paths = tuple(path.then(*steps) for path in paths_of(field))
    return First(paths) if len(paths) > 1 else paths[0]


def outer_scope(scope: FieldPath) -> Scope:
    """Returns the list that holds this one, or None if the record itself does."""
    return scope_of([scope.until(-1)])


def scope_of(fields: Iterable[Field]) -> Scope:
    """Returns the innermost list that these fields walk, or None if they walk none."""
    lists = [
        path.until(number + 1)
        for field in fields
        for path in paths_of(field)
        for number, step in enumerate(path.steps)
        if step is Each.ELEMENT
    ]
    return max(lists, key=lambda path: len(path.steps), default=None)


def encloses(outer: Scope, inner: Scope) -> bool:
    """Returns whether `inner` is the same scope as `outer`, or a list within its entries."""
    if outer is None or inner is None:
        return outer is None
    return outer.root == inner.root and inner.steps[: len(outer.steps)] == outer.steps
