"""This module dictionary-encodes keys, so that each distinct key is held and hashed only once.

A `Dictionary` holds the keys, and a `CodedKeys` column holds each row's code, which is the index of
its key in the dictionary.
"""

import heapq
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketches.arrays import Array, Hashes, chunks, renumbered
from sketches.hashing import Hasher
from sketches.inputs import BINARY, KeyColumn

_HASH_BYTES = 8
_SAMPLED_ROWS = 4096
# Keys are encoded if under this share of a sample is distinct. A whole column repeats more.
_FEW_DISTINCT = 0.6


class Dictionary:
    """A dictionary holds keys, and caches their hashes for all the sketches that count them."""

    __slots__ = ("_hashes", "names")

    def __init__(self, names: KeyColumn, hashes: dict[Hasher, Hashes] | None = None) -> None:
        self.names = names
        self._hashes = hashes or {}

    @classmethod
    def end_to_end(cls, dictionaries: Collection[Self], hasher: Hasher) -> Self:
        """Returns the dictionaries' entries in one, with repeats of the keys that they share."""
        hashes = np.concatenate([each.hashes(hasher) for each in dictionaries])
        return cls(pa.concat_arrays([each.names for each in dictionaries]), {hasher: hashes})

    def __len__(self) -> int:
        return len(self.names)

    @property
    def nbytes(self) -> int:
        return int(self.names.get_total_buffer_size()) + _HASH_BYTES * len(self)

    def hashes(self, hasher: Hasher) -> Hashes:
        if hasher not in self._hashes:
            self._hashes[hasher] = hasher.hash_many(self.names)
        return self._hashes[hasher]

    def take(self, codes: Array) -> Self:
        """Returns a dictionary of the entries with these codes, and keeps their hashes."""
        known = list(self._hashes.items())  # at once, since a reader may be adding to them
        return type(self)(self.names.take(codes), {by: each.take(codes) for by, each in known})

    def shared_codes(self, hasher: Hasher) -> Array:
        """Returns a code for each entry that is the same for all entries with the same key.

        Sorting hashes is several times quicker than a table of the keys themselves. But an outsider
        can make hashes collide, so keys with equal hashes are then compared.
        """
        entries, bits = np.arange(len(self)), 63 - len(self).bit_length()
        leading = (self.hashes(hasher) >> np.uint64(64 - bits)).view(np.intp)
        distinct, places = renumbered(leading, 2**bits)
        examples = np.empty(len(distinct), np.intp)
        examples[places] = entries
        codes = examples.take(places)
        repeats = np.flatnonzero(codes != entries)
        own, theirs = self.names.take(repeats), self.names.take(codes.take(repeats))
        if not own.equals(theirs):
            names = self.names.take(collisions := repeats[np.asarray(pc.not_equal(own, theirs))])
            codes[collisions] = collisions[pc.index_in(names, names).to_numpy()]
        return codes


@dataclass(frozen=True, slots=True, eq=False)
class CodedKeys:
    """Coded keys are a column in which equal keys have equal codes.

    The dictionary may be shared with other columns, and so may have unused entries.
    """

    dictionary: Dictionary
    codes: Array

    @classmethod
    def of(cls, *columns: KeyColumn) -> Self:
        """Encodes Arrow columns of bytes, which have no nulls, end to end as one column."""
        chunks = pa.chunked_array(columns).dictionary_encode().chunks if columns else []
        if not chunks:
            return cls(Dictionary(pa.array([], BINARY)), np.empty(0, np.uint8))
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
        return cls(Dictionary(chunks[-1].dictionary.cast(BINARY)), codes)

    @classmethod
    def aligned(cls, columns: Sequence[Self], hasher: Hasher) -> tuple[Dictionary, list[Array]]:
        """Returns one dictionary for all the columns, and each column's codes under it."""
        sources = list(dict.fromkeys(each.dictionary for each in columns if len(each)))
        if len(sources) <= 1:
            dictionary = sources[0] if sources else NO_KEYS.dictionary
            return dictionary, [each.codes for each in columns]
        dictionary = Dictionary.end_to_end(sources, hasher)
        shared = dictionary.shared_codes(hasher).astype(np.min_scalar_type(len(dictionary)))
        ends = np.cumsum([len(source) for source in sources])
        recoded = dict(zip(sources, np.split(shared, ends[:-1]), strict=True))
        codes = [
            recoded[column.dictionary].take(column.codes) if len(column) else shared[:0]
            for column in columns
        ]
        return dictionary, codes

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.dictionary, self.codes[rows])

    take = __getitem__

    def key_at(self, row: int) -> bytes:
        key: bytes = self.dictionary.names[self.codes.item(row)].as_py()
        return key

    @property
    def nbytes(self) -> int:
        return self.dictionary.nbytes + self.codes.nbytes if len(self) else 0

    def column(self) -> KeyColumn:
        """Returns the key of each row."""
        return self.dictionary.names.take(self.codes)

    def hashes(self, hasher: Hasher) -> Hashes:
        return self.dictionary.hashes(hasher).take(self.codes)

    def leading(self, count: int, *values: Array) -> list[tuple[bytes, int]]:
        """Returns the key and index of the `count` rows with the greatest values, in order.

        The first array ranks them. Ties are decided by the others in turn, and last by the keys.
        """
        rows = np.arange(len(self) if count else 0)
        if count < len(rows):
            rows = np.flatnonzero(values[0] >= np.sort(values[0])[-count])
        keys = self.take(rows).column().to_numpy(zero_copy_only=False)
        falling = [(-value[rows].astype(np.float64)).tolist() for value in values]
        ranks = list(zip(*falling, keys, rows.tolist(), strict=True))
        return [rank[-2:] for rank in heapq.nsmallest(count, ranks)]

    def compact(self) -> Self:
        """Returns the same column with no unused entries, and with the narrowest codes."""
        used, codes = renumbered(self.codes, len(self.dictionary))
        dictionary = self.dictionary
        if len(used) < len(dictionary):
            dictionary = dictionary.take(used)
        return type(self)(dictionary, codes.astype(np.min_scalar_type(len(used))))

    def in_key_order(self) -> Self:
        """Returns the same column, compact, with codes that ascend as the keys' bytes do."""
        compact = self.compact()
        # Arrow gives unsigned indexes, which `take` refuses in NumPy 2.0.
        order = pc.sort_indices(compact.dictionary.names).to_numpy().astype(np.intp)
        return type(self)(compact.dictionary.take(order), np.argsort(order)[compact.codes])


NO_KEYS = CodedKeys.of()


def hash_columns(columns: Sequence[KeyColumn], hasher: Hasher) -> Hashes:
    """Returns the hashes of several columns end to end.

    Encoding a key costs half as much as hashing it, so it is worth that only if most keys repeat.
    """
    keys = pa.chunked_array(columns)
    sample = keys[:_SAMPLED_ROWS]
    if len(sample.unique()) < len(sample) * _FEW_DISTINCT:
        return CodedKeys.of(*columns).hashes(hasher)
    return np.concatenate([hasher.hash_many(keys[rows]) for rows in chunks(len(keys))])


def hashes_of(keys: CodedKeys | Hashes, hasher: Hasher) -> Hashes:
    """Returns the hash of each row of a column, which may be hashed already."""
    return keys.hashes(hasher) if isinstance(keys, CodedKeys) else keys
