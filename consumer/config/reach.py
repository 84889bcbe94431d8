"""Rules on where fields point: into what the stream's formats offer, and not at each other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from consumer.columns.steps import wrappers
from consumer.fields import Call, Each, Field, FieldPath, Lookup, Step
from consumer.formats.catalog import FORMATS
from consumer.settings.fields import field_text, paths_of
from consumer.settings.nodes import Node, did_you_mean, listed, quoted

_STRUCTURED = [name for name, format in FORMATS.items() if format.has_parts]


@dataclass(frozen=True)
class RecordShape:
    """The parts of a stream's records. None stands for a setting that was refused."""

    format: str | None
    key_format: str | None
    groups: Mapping[str, set[str]] | None
    """The named groups of `pattern`, each with those that it lies in."""

    def check(self, node: Node, field: Field) -> None:
        for path in paths_of(field):
            if (part := _decoded_part(path)).steps and (fault := self._fault(part)):
                node.report(*fault, found=quoted(field_text(path)))

    def around(self, field: Field) -> list[FieldPath]:
        """The pattern's groups that a field lies in."""
        return [
            path.until(wrappers(path)).then(outer)
            for path in paths_of(field)
            for group, outers in (self.groups or {}).items()
            if _decoded_part(path) == FieldPath("value", (group,))
            for outer in outers
        ]

    def _fault(self, path: FieldPath) -> tuple[str, str] | None:
        if path.root == "key" and self.key_format not in (None, *_STRUCTURED):
            return (
                f"key alone, as a key in the format {self.key_format} has no parts",
                f"Set the stream's key_format to {listed(_STRUCTURED)}.",
            )
        if path.root == "value" and self.format not in (None, "text", *_STRUCTURED):
            return (
                f"value alone, as a value in the format {self.format} has no parts",
                f"Set the stream's format to {listed(_STRUCTURED)}.",
            )
        if path.root != "value" or self.format != "text" or self.groups is None:
            return None
        if not self.groups:
            return (
                "value alone, as text has no parts",
                "Give the stream a `pattern` with named groups, such as (?P<ip>\\S+).",
            )
        if len(path.steps) == 1 and path.steps[0] in self.groups:
            return None
        known = [f"value.{group}" for group in self.groups]
        remedy = did_you_mean(field_text(path), known, likeness=0.8) or "Add the group."
        return f"a group of the stream's pattern: {listed(known)}", remedy


def _decoded_part(path: FieldPath) -> FieldPath:
    """What the path asks of the stream's format: the steps after unwrapping, up to a call."""
    parts = takewhile(lambda step: not isinstance(step, Call), path.steps[wrappers(path) :])
    return FieldPath(path.root, tuple(parts))


def lists_walked(field: Field) -> list[FieldPath]:
    """Each path that has a [*], up to its last one."""
    return [
        FieldPath(path.root, path.steps[: len(path.steps) - path.steps[::-1].index(Each.ELEMENT)])
        for path in paths_of(field)
        if Each.ELEMENT in path.steps
    ]


def check_one_list(fields: Iterable[tuple[Node, Field]]) -> None:
    """A list that encloses the innermost one lines up with it too."""
    walks = [(node, walked) for node, field in fields for walked in lists_walked(field)]
    lists = (walked for _, walked in walks)
    innermost = max(lists, key=lambda path: path.steps.count(Each.ELEMENT), default=None)
    for node, walked in walks:
        if innermost and walked != FieldPath(innermost.root, innermost.steps[: len(walked.steps)]):
            node.report(
                f"every [*] of a sketch to walk one list, here {field_text(innermost)}",
                "Pick one element of the other list, as in attributes[key=service.name].value, "
                "or give it a sketch of its own.",
                found=quoted(field_text(walked)),
            )


def overlap(one: Field, other: Field) -> bool:
    """Whether one of the fields can hold text of the other."""
    return any(
        a.root == b.root and not _part_ways(a.steps, b.steps)
        for a in paths_of(one)
        for b in paths_of(other)
    )


def _part_ways(one: Iterable[Step], other: Iterable[Step]) -> bool:
    """Whether two paths surely lead to different members or elements of the same thing."""
    for a, b in zip(one, other, strict=False):
        match a, b:
            case _ if a == b:
                continue
            case (Call(), _) | (_, Call()):  # what follows is no longer comparable
                return False
            case (str(), _) | (_, str()) if Each.ELEMENT not in (a, b):
                return True
            case (int(), int()) if (a < 0) == (b < 0):
                return True
            case (Lookup(), Lookup()) if a.member == b.member:
                return True
    return False
