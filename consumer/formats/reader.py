"""Reads the records of one schema in groups, since each call of a parser has a high fixed cost."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

Bodies = Sequence[Any]
"""Payloads without their prefix, or None."""


@dataclass(frozen=True, eq=False)
class SchemaReader:
    alone: Callable[[bytes], Any]
    """Decides what a body is. Raises for bad bytes and for None."""
    together: Callable[[Bodies], Iterable[Any]] | None = None
    """Agrees with `alone` on each body and path in use, or raises, as it may for good ones too."""
    group_size: int = 1
    """One bad body costs its group a second reading."""

    def read(self, bodies: Bodies) -> Iterator[Any]:
        """Like `map(alone, bodies)`: it raises for a bad body, and goes on from the next."""
        if self.together is None:
            return map(self.alone, bodies)
        together, size = self.together, self.group_size

        def read_group(start: int) -> Iterable[Any]:
            group = bodies[start : start + size]
            try:
                return together(group)
            except Exception:  # parsers of foreign bytes raise all kinds
                return map(self.alone, group)

        return chain.from_iterable(map(read_group, range(0, len(bodies), size)))


def read_mixed(readers: Sequence[SchemaReader], bodies: Bodies) -> Iterator[Any]:
    """Each body by the reader at its index."""
    shares: dict[SchemaReader, list[Any]] = {reader: [] for reader in set(readers)}
    for reader, body in zip(readers, bodies, strict=True):
        shares[reader].append(body)
    pending = {reader: reader.read(share) for reader, share in shares.items()}
    return map(next, map(pending.__getitem__, readers))
