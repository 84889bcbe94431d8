"""Describes the places in a record that a sketch can look at, such as `value.user | lower`."""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Literal

from msgspec import Struct


class Each(Enum):
    """This is the step `[*]`, which takes every element of a list."""

    ELEMENT = "*"


class Lookup(Struct, frozen=True):
    """This step, as in `[key=service.name]`, takes the first element whose `member` is `text`."""

    member: str
    text: str


class Call(Struct, frozen=True):
    """A call is a step that works on the value, such as `| lower` or `| split(",")`."""

    name: str
    arguments: tuple[str | int, ...] = ()


Root = Literal["key", "value", "topic", "partition", "size", "header", "delay", "decode_error"]
Step = str | int | Each | Lookup | Call


class FieldPath(Struct, frozen=True):
    """A path names a part of a Kafka record, such as its value, and the way to a field in it.

    The `steps` are names, indexes, `[*]` or calls such as `| lower`. A header's name is the first.
    """

    root: Root
    steps: tuple[Step, ...] = ()

    def then(self, *steps: Step) -> "FieldPath":
        """Returns the path extended by further names, indexes or calls such as `| lower`."""
        return FieldPath(self.root, (*self.steps, *steps))

    def until(self, stop: int) -> "FieldPath":
        """Returns the start of the path: with `stop` 1, `value.user.id` gives `value.user`."""
        return FieldPath(self.root, self.steps[:stop])

    @property
    def calls(self) -> list[tuple[int, Call]]:
        """Returns the path's transformations, such as `| lower`, each with its index in `steps`."""
        return [(at, step) for at, step in enumerate(self.steps) if isinstance(step, Call)]


class Composite(Struct, frozen=True):
    """A composite is several fields that together make one key."""

    parts: tuple["Field", ...]


class First(Struct, frozen=True):
    """This field is the first of its choices that a record has."""

    choices: tuple["Field", ...]


Field = FieldPath | Composite | First
Scope = FieldPath | None
"""A scope is what a column has one value for: each element at a `[*]` path, or (None) a record."""


def paths_of(field: Field) -> Iterator[FieldPath]:
    """Yields every path within a field, which may be a list of fields or a choice among them."""
    if isinstance(field, FieldPath):
        yield field
    else:
        inner_fields = field.parts if isinstance(field, Composite) else field.choices
        for inner in inner_fields:
            yield from paths_of(inner)


def with_steps(field: Field, *steps: Step) -> Field:
    """Returns the field with `steps`, such as `| lower`, added to its path or to each choice."""
    paths = tuple(path.then(*steps) for path in paths_of(field))
    return First(paths) if len(paths) > 1 else paths[0]


def outer_scope(scope: FieldPath) -> Scope:
    """Returns the list around a nested one, as `value.a[*]` for `value.a[*].b[*]`, or else None."""
    return scope_of([scope.until(-1)])


def scope_of(fields: Iterable[Field]) -> Scope:
    """Returns the path of the innermost list that the fields expand with `[*]`, or else None."""
    lists = [
        path.until(number + 1)
        for field in fields
        for path in paths_of(field)
        for number, step in enumerate(path.steps)
        if step is Each.ELEMENT
    ]
    return max(lists, key=lambda path: len(path.steps), default=None)


def encloses(outer: Scope, inner: Scope) -> bool:
    """Returns whether the list at `inner` is the one at `outer`, or is nested in its elements.

    Each is a path that ends in `[*]`, or None for the record itself, which encloses every list.
    """
    if outer is None or inner is None:
        return outer is None
    return outer.root == inner.root and inner.steps[: len(outer.steps)] == outer.steps
