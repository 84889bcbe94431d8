"""Turns values into keys as sketches store them: cut to a network, redacted or shortened.

Records and the keys that people type go the same way, so that a look-up finds what was counted.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consumer.columns.column import Column, composite_of, faults_at, string_of
from consumer.columns.steps import networks_of
from consumer.config.specs import Selection
from consumer.fields import Composite
from consumer.keys import LITERAL_NONE, MAX_STORED_BYTES, NONE, Key, as_bytes, shorten
from consumer.records import MAX_KEY_BYTES, Skip
from consumer.runtime import UsageError

_NONE, _LITERAL_NONE = pa.scalar(NONE, pa.binary()), pa.scalar(LITERAL_NONE, pa.binary())


class KeyTransform(NamedTuple):
    """This says whether keys are cut to their network or redacted before they are stored."""

    prefix: int | None = None
    prefix6: int | None = None
    secret: bytes | None = None
    """The keys are redacted if this is set."""

    @staticmethod
    def of(selection: Selection, secret: bytes | None) -> "KeyTransform":
        """Returns a sketch's transform. Raises UsageError if it redacts without a secret."""
        if selection.redact and secret is None:
            raise UsageError("`redact` needs a `secret` at the top of the configuration")
        return KeyTransform(
            selection.prefix, selection.prefix6, secret if selection.redact else None
        )

    @property
    def takes_addresses(self) -> bool:
        """Tells whether keys are IP addresses that are to be counted by their network."""
        return self.prefix is not None or self.prefix6 is not None


def stored_key(text: Key, selection: Selection, secret: bytes | None) -> Key:
    """Returns a key that a user typed as the sketch stores it. `prefix` cuts only IP addresses."""
    is_absent = selection.count_missing and text in (NONE, NONE.encode())
    column = Column.of([None if is_absent else text])
    if isinstance(selection.key, Composite):
        with suppress(ValueError, RecursionError):
            if isinstance(parts := json.loads(text), list) and parts:
                texts = ("null" if part is None else part for part in parts)
                column = composites_of([Column.of([each]) for each in texts])
    return as_bytes(stored_column(column, KeyTransform.of(selection, secret)).objects[0])


def stored_column(column: Column, transform: KeyTransform) -> Column:
    """Returns a field's values as the keys that sketches store, with `__none__` if absent."""
    if not transform.takes_addresses and transform.secret is None:
        stored = _stored(transform, column.keyed)
    else:
        stored = column.map_distinct(partial(_stored, transform))
    return stored.derive(stored.keys.fill_null(_NONE)) if stored.keys.null_count else stored


def composites_of(parts: Sequence[Column]) -> Column:
    """Returns the composite keys that several fields make. A key is absent if any field is."""
    absent = reduce(np.logical_or, [part.keyed.absent for part in parts])
    rows = zip(*map(_strings, parts), strict=True)
    keys = pa.array(list(map(composite_of, rows)), pa.binary(), mask=absent)
    return parts[0].derive(keys, *(part.keyed.faults for part in parts))


def _strings(column: Column) -> Sequence[str]:
    """Returns a column's keys as text, which is empty for an absent one."""
    try:
        strings: list[str] = column.keys.cast(pa.string()).fill_null("").tolist()
    except pa.ArrowInvalid:  # a stray byte and half of a surrogate pair are written differently
        pairs = zip(column.objects, column.keyed.absent.tolist(), strict=True)
        strings = ["" if absent else string_of(value) for value, absent in pairs]
    return strings


def _stored(transform: KeyTransform, column: Column) -> Column:
    """Cuts keys to a network, redacts or shortens them for storage, and escapes `__none__`."""
    keys, faults = column.keys, []
    if transform.takes_addresses:
        networks = networks_of(column, transform.prefix, transform.prefix6)
        keys = pc.coalesce(networks.keys, keys)
        faults.append(networks.faults)
    # The lengths are read off Arrow's offsets. Its own functions would take ten times as long,
    # since their code leaves the CPU cache between batches.
    _, offsets, data = keys.buffers()
    edges = np.frombuffer(offsets, np.int32)[keys.offset :][: len(keys) + 1]
    lengths = edges[1:] - edges[:-1]
    if any_long := lengths.max(initial=0) > MAX_STORED_BYTES:
        faults.insert(0, faults_at(lengths > MAX_KEY_BYTES, Skip.TOO_LARGE))
    if transform.secret is not None:
        return column.derive(_digests(keys, transform.secret), *faults)
    if any_long:
        long = lengths > MAX_STORED_BYTES
        encoded = keys.filter(long).dictionary_encode()
        shortened = pa.array(list(map(shorten, encoded.dictionary.tolist())), pa.binary())
        keys = pc.replace_with_mask(keys, long, shortened.take(encoded.indices))
    # Only a key with the length and the first byte of NONE can equal it, and few batches have one.
    first_bytes = np.frombuffer(data, np.uint8).take(edges[:-1].compress(lengths == len(NONE)))
    if NONE[0].encode() in first_bytes.tobytes():
        keys = pc.if_else(pc.equal(keys, _NONE), _LITERAL_NONE, keys)
    return column.derive(keys, *faults)


def _digests(keys: pa.BinaryArray, secret: bytes) -> pa.BinaryArray:
    """Returns for each key the keyed digest that `redact` stores in its place."""
    start = hashlib.blake2b(key=secret, digest_size=12, person=b"redact").copy

    def digest(key: bytes | None) -> str | None:
        if key is None:
            return None
        state = start()
        state.update(key)
        return state.hexdigest()

    return pa.array(list(map(digest, keys.tolist())), pa.binary())
