"""What every format offers: payloads in, documents out, and a way into the documents."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from consumer.formats.limits import MAX_RECORD_BYTES
from consumer.model.batch import Batch
from consumer.model.fields import Step
from consumer.model.skips import Skip

Steps = tuple[Step, ...]
Payloads = Sequence[bytes | None]
Values = Sequence[Any]
Faults = dict[int, Skip]


class Decoded(NamedTuple):
    documents: Values
    """One for each payload; None where there is a fault."""
    faults: Faults
    """By index. A null payload is a TOMBSTONE."""


class Decoder(ABC):
    """Reads the keys or the values of one stream."""

    @abstractmethod
    def decode(self, payloads: Payloads, batch: Batch) -> Decoded:
        """Never raises for a bad payload; UnavailableError if a schema cannot be had now."""

    def members(self, parents: Values, steps: Steps) -> Values:
        """The member named by the last step, of values reached by the others. None if absent."""
        try:
            return list(map(dict.get, parents, repeat(steps[-1])))
        except TypeError:
            name = steps[-1]
            return [parent.get(name) if type(parent) is dict else None for parent in parents]

    def plain(self, values: Values) -> Values:
        """These documents or members as Python's own scalars, lists and dicts."""
        return values


def decode_each(
    decode: Callable[[Any], Any],
    payloads: Payloads,
    bodies: Iterable[Any] | None = None,
    retry: Callable[[bytes], Any] | None = None,
) -> Decoded:
    """Map `decode` over the payloads, or over `bodies` made from them, in one C loop.

    After a failure the loop goes on from the next payload, and `retry` may still read the failed
    one. `decode` must raise for None.
    """
    if sum(map(len, filter(None, payloads))) > MAX_RECORD_BYTES:
        pairs = zip(payloads, payloads if bodies is None else bodies, strict=True)
        bodies = (None if _oversize(payload) else body for payload, body in pairs)
    documents: list[Any] = []
    faults: Faults = {}
    pending = map(decode, payloads if bodies is None else bodies)
    while len(documents) < len(payloads):
        try:
            documents.extend(pending)  # keeps what it had appended when `decode` raises
        except Exception as error:  # parsers of foreign bytes raise all kinds
            document = _second_try(payloads[len(documents)], error, retry)
            if isinstance(document, Skip):
                faults[len(documents)] = document
                document = None
            documents.append(document)
    return Decoded(documents, faults)


def _oversize(payload: bytes | None) -> bool:
    return payload is not None and len(payload) > MAX_RECORD_BYTES


def _second_try(
    payload: bytes | None, error: Exception, retry: Callable[[bytes], Any] | None
) -> Any:
    if payload is None:
        return Skip.TOMBSTONE
    if _oversize(payload) or isinstance(error, RecursionError):
        return Skip.TOO_LARGE
    if retry is None:
        return Skip.MALFORMED
    try:
        return retry(payload)
    except RecursionError:
        return Skip.TOO_LARGE
    except ValueError:
        return Skip.MALFORMED
