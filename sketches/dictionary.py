"""Dictionary encoding: each distinct key is held and hashed once, and a row is a small number."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sketches.arrays import Array, Hashes, renumbered
from sketches.hashing import Hasher
from sketches.inputs import BINARY, KeyColumn

_HASH_BYTES = 8


class Dictionary:
    """Keys, and their hashes for all the rows and sketches that share them."""

    __slots__ = ("_hashes", "names")

    def __init__(self, names: KeyColumn, hashes: dict[Hasher, Hashes] | None = None) -> None:
        self.names = names
        self._hashes = hashes or {}

    @classmethod
    def end_to_end(cls, dictionaries: Collection[Self], hasher: Hasher) -> Self:
        """A key that several have is in it several times."""
        hashes = np.concatenate([each.hashes(hasher) for each in dictionaries])
        return cls(pa.concat_arrays([each.names for each in dictionaries]), {hasher: hashes})

    def __len__(self) -> int:
        return len(self.names)

    @property
    def nbytes(self) -> int:
        return int(self.names.nbytes) + _HASH_BYTES * len(self)

    def hashes(self, hasher: Hasher) -> Hashes:
        if hasher not in self._hashes:
            self._hashes[hasher] = hasher.hash_many(self.names)
        return self._hashes[hasher]

    def take(self, codes: Array) -> Self:
        known = list(self._hashes.items())  # at once, since a reader may be adding to them
        return type(self)(self.names.take(codes), {by: each.take(codes) for by, each in known})

    def shared_codes(self, hasher: Hasher) -> Array:
        """For each entry, the code of one that stands for all with the same key.

        Sorting hashes is several times quicker than a table of the keys themselves. But hashes
        only suggest which keys are equal, since an outsider can make them collide.
        """
        entries, bits = np.arange(len(self)), 63 - len(self).bit_length()
        leading = (self.hashes(hasher) >> np.uint64(64 - bits)).view(np.intp)
        distinct, places = renumbered(leading, 2**bits)
        examples = np.empty(len(distinct), np.intp)
        examples[places] = entries
        codes = examples.take(places)
        twins = np.flatnonzero(codes != entries)
        differs = pc.not_equal(self.names.take(twins), self.names.take(codes.take(twins)))
        if differs.true_count:
            names = self.names.take(strays := twins[np.asarray(differs)])
            codes[strays] = strays[pc.index_in(names, names).to_numpy()]
        return codes


@dataclass(frozen=True, slots=True, eq=False)
class CodedKeys:
    """A column in which equal keys have equal codes. The dictionary may have unused entries."""

    dictionary: Dictionary
    codes: Array

    @classmethod
    def of(cls, *columns: KeyColumn) -> Self:
        """The columns end to end. They are of one of Arrow's binary types, and have no nulls."""
        chunks = pa.chunked_array(columns).dictionary_encode().chunks if columns else []
        if not chunks:
            return cls(Dictionary(pa.array([], BINARY)), np.empty(0, np.uint8))
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
        return cls(Dictionary(chunks[-1].dictionary.cast(BINARY)), codes)

    @classmethod
    def aligned(cls, parts: Sequence[Self], hasher: Hasher) -> tuple[Dictionary, list[Array]]:
        """One dictionary for all the parts, and each part's codes under it."""
        sources = list(dict.fromkeys(part.dictionary for part in parts if len(part)))
        if len(sources) <= 1:
            return sources[0] if sources else NO_KEYS.dictionary, [part.codes for part in parts]
        dictionary = Dictionary.end_to_end(sources, hasher)
        shared = dictionary.shared_codes(hasher).astype(np.min_scalar_type(len(dictionary)))
        ends = np.cumsum([len(source) for source in sources])
        recoded = dict(zip(sources, np.split(shared, ends[:-1]), strict=True))
        codes = [recoded[p.dictionary].take(p.codes) if len(p) else shared[:0] for p in parts]
        return dictionary, codes

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> bytes:
        key: bytes = self.dictionary.names[self.codes.item(row)].as_py()
        return key

    @property
    def nbytes(self) -> int:
        return self.dictionary.nbytes + self.codes.nbytes if len(self) else 0

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.dictionary, self.codes[rows])

    def column(self) -> KeyColumn:
        return self.dictionary.names.take(self.codes)

    def hashes(self, hasher: Hasher) -> Hashes:
        return self.dictionary.hashes(hasher).take(self.codes)

    def leading_rows(self, count: int, *figures: Array) -> Array:
        """The first `count` rows by each of the figures in turn, falling, and then by key."""
        rows = np.arange(len(self) if count else 0)
        if count < len(rows):
            rows = np.flatnonzero(figures[0] >= np.sort(figures[0])[-count])
        by_key = np.argsort(pc.sort_indices(self.take(rows).column()).to_numpy())
        falling = (-figure[rows].astype(np.float64) for figure in figures[::-1])
        return rows[np.lexsort((by_key, *falling))[:count]]

    def compact(self) -> Self:
        """With only the keys in use, in their present order, and with narrow codes."""
        used, codes = renumbered(self.codes, len(self.dictionary))
        dictionary = self.dictionary
        if len(used) < len(dictionary):
            dictionary = dictionary.take(used)
        return type(self)(dictionary, codes.astype(np.min_scalar_type(len(used))))

    def in_key_order(self) -> Self:
        """Compact, and with codes that ascend as their keys' bytes do."""
        compact = self.compact()
        # Arrow gives unsigned indexes, which `take` refuses in NumPy 2.0.
        order = pc.sort_indices(compact.dictionary.names).to_numpy().astype(np.intp)
        return type(self)(compact.dictionary.take(order), np.argsort(order)[compact.codes])


NO_KEYS = CodedKeys.of()


def hashes_of(keys: CodedKeys | Hashes, hasher: Hasher) -> Hashes:
    return keys.hashes(hasher) if isinstance(keys, CodedKeys) else keys
