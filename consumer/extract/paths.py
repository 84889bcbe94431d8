"""Which places of a record a field looks at, and which list it walks."""

from collections.abc import Iterable

from consumer.config.specs import Selection, StreamSpec
from consumer.fields import Each, Field, FieldPath
from consumer.settings.fields import paths_of

Scope = FieldPath | None
"""What a column has one entry for: the elements at a path that ends in `[*]`, or the records."""


def row_fields(selection: Selection) -> list[Field]:
    fields = (selection.key, selection.weight, selection.partner, *dict(selection.by).values())
    return [field for field in fields if field is not None]


def selection_paths(selection: Selection) -> list[FieldPath]:
    fields = row_fields(selection) + [condition.field for condition in selection.where]
    return [path for field in fields for path in paths_of(field)]


def stream_paths(stream: StreamSpec) -> list[FieldPath]:
    paths = [path for sketch in stream.sketches for path in selection_paths(sketch.selection)]
    if not isinstance(stream.time, str):
        paths += paths_of(stream.time)
    return list(dict.fromkeys(paths))


def outer_scope(scope: FieldPath) -> Scope:
    return scope_of([scope.until(-1)])


def scope_of(fields: Iterable[Field]) -> Scope:
    """The innermost list that these fields walk."""
    lists = [
        path.until(number + 1)
        for field in fields
        for path in paths_of(field)
        for number, step in enumerate(path.steps)
        if step is Each.ELEMENT
    ]
    return max(lists, key=lambda path: len(path.steps), default=None)


def encloses(outer: Scope, inner: Scope) -> bool:
    if outer is None or inner is None:
        return outer is None
    return outer.root == inner.root and inner.steps[: len(outer.steps)] == outer.steps
