"""This module holds Count-Min's hash families, which choose a key's column in each row.

`HashIndexer` and `IntegerIndexer` scatter keys by hashing. The others read parts of a key, so
similar keys share cells and an estimate also says how common a key's parts are. It is still never
below the truth, but the epsilon guarantee does not apply.
"""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa

from sketches.arrays import MAX_UINT64, Array
from sketches.codec import Reader, Writer
from sketches.hashing import Hasher, choose, positions, positions_of_one, scramble
from sketches.inputs import BINARY, Key, as_list, key_bytes, real_weight, whole_keys, whole_number

_MAX_WIDTH = 2**48
_MAX_DEPTH = 2**14
_MAX_SYMBOL_BITS = 2**14


class Indexer(ABC):
    """An indexer is an immutable hash family. One of your own needs only `encode` and `shape`."""

    def __init__(self, width: int, depth: int) -> None:
        self.width = whole_number("width", width, 1, _MAX_WIDTH)
        self.depth = whole_number("depth", depth, 1, _MAX_DEPTH)

    @abstractmethod
    def encode(self, keys: Iterable[Any]) -> Array:
        """Returns the `depth` columns of each key, or raises `ValueError` for a bad key.

        A family that overrides `columns` may return anything smaller, with the keys on axis 0.
        """

    def columns(self, encoded: Array) -> Array:
        """Returns a new int64 array of shape (depth, keys) for a slice of `encode`'s result."""
        if encoded.size and not 0 <= encoded.min() <= encoded.max() < self.width:
            raise ValueError(f"{type(self).__name__} gave a column outside 0 to {self.width - 1}")
        return encoded.T.astype(np.int64, order="C")

    def columns_of_one(self, key: Any) -> list[int]:
        return list(self.columns(self.encode([key])).ravel().tolist())

    @abstractmethod
    def shape(self) -> dict[str, object]:
        """Returns all that decides the columns, beside the class, the width and the depth."""


class HashIndexer(Indexer):
    """This default family hashes `str` and `bytes` keys with a `Hasher`."""

    def __init__(self, width: int, depth: int, hasher: Hasher) -> None:
        super().__init__(width, depth)
        self.hasher = hasher

    def encode(self, keys: Iterable[Any]) -> Array:
        return self.hasher.hash_many(keys)

    def columns(self, encoded: Array) -> Array:
        return positions(encoded, self.depth, self.width)

    def columns_of_one(self, key: Any) -> list[int]:
        return positions_of_one(self.hasher.hash(key), self.depth, self.width)

    def shape(self) -> dict[str, object]:
        return self.hasher.merge_settings()

    def write(self, writer: Writer) -> None:
        writer.uint(self.width, self.depth)
        self.hasher.write(writer)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        return cls(reader.uint(), reader.uint(), Hasher.read(reader, secret))


class IntegerIndexer(Indexer):
    """This family hashes whole numbers below 2^64, without leaving NumPy."""

    def __init__(self, width: int, depth: int, seed: int = 0) -> None:
        super().__init__(width, depth)
        self.seed = whole_number("seed", seed, 0)

    def encode(self, keys: Iterable[Any]) -> Array:
        return whole_keys(keys, MAX_UINT64)

    def columns(self, encoded: Array) -> Array:
        return positions(scramble(encoded ^ scramble(self.seed)), self.depth, self.width)

    def shape(self) -> dict[str, object]:
        return {"seed": self.seed}

    def write(self, writer: Writer) -> None:
        writer.uint(self.width, self.depth, self.seed)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        return cls(reader.uint(), reader.uint(), reader.uint())


class DigitIndexer(Indexer):
    """Keys are whole numbers of `digits` digits. Row i reads digit i, from the left."""

    def __init__(self, base: int, digits: int) -> None:
        super().__init__(
            whole_number("base", base, 2, _MAX_WIDTH), whole_number("digits", digits, 1, _MAX_DEPTH)
        )

    @classmethod
    def for_chunks(cls, bits: int, chunks: int) -> Self:
        """Returns the family that cuts keys of `bits` bits into equal chunks, one for each row."""
        bits = whole_number("bits", bits, 1, _MAX_SYMBOL_BITS)
        if bits % whole_number("chunks", chunks, 1, bits):
            raise ValueError(f"{bits} bits cannot be cut into {chunks} equal chunks")
        return cls(1 << bits // chunks, chunks)

    def encode(self, keys: Iterable[Any]) -> Array:
        return whole_keys(keys, self.width**self.depth - 1)

    def columns(self, encoded: Array) -> Array:
        digits = np.empty((self.depth, len(encoded)), np.int64)
        for row in range(self.depth - 1, 0, -1):
            digits[row], encoded = encoded % self.width, encoded // self.width
        digits[0] = encoded
        return digits

    def shape(self) -> dict[str, object]:
        return {}

    def write(self, writer: Writer) -> None:
        writer.uint(self.width, self.depth)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        return cls(reader.uint(), reader.uint())


class MaskIndexer(Indexer):
    """Keys are whole numbers of `bits` bits. Row i reads the bits under mask i as one number."""

    def __init__(self, bits: int, masks: Iterable[int]) -> None:
        self.bits = whole_number("bits", bits, 1, _MAX_SYMBOL_BITS)
        self.masks = tuple(whole_number("a mask", mask, 1, 2**self.bits - 1) for mask in masks)
        ones = max((mask.bit_count() for mask in self.masks), default=0)
        super().__init__(1 << whole_number("the ones in a mask", ones, 1, 48), len(self.masks))

    @classmethod
    def random(cls, bits: int, ones: int, depth: int, *, seed: int = 0) -> Self:
        bits = whole_number("bits", bits, 1, _MAX_SYMBOL_BITS)
        ones = whole_number("ones", ones, 1, bits)
        start = scramble(whole_number("seed", seed, 0))
        rows = range(whole_number("depth", depth, 1, _MAX_DEPTH))
        return cls(bits, [sum(1 << bit for bit in choose(bits, ones, start ^ row)) for row in rows])

    def encode(self, keys: Iterable[Any]) -> Array:
        return whole_keys(keys, 2**self.bits - 1)

    def columns(self, encoded: Array) -> Array:
        columns = np.zeros((self.depth, len(encoded)), np.int64)
        for row, mask in zip(columns, self.masks, strict=True):
            while mask:
                bit = mask.bit_length() - 1
                row[:] = row << 1 | (encoded >> bit & 1).astype(np.int64)
                mask ^= 1 << bit
        return columns

    def shape(self) -> dict[str, object]:
        return {"bits": self.bits, "masks": self.masks}

    def write(self, writer: Writer) -> None:
        writer.uint(self.bits, self.depth, *self.masks)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        bits, depth = reader.uint(_MAX_SYMBOL_BITS), reader.uint(_MAX_DEPTH)
        return cls(bits, [reader.uint(2**bits - 1) for _ in range(depth)])


class ComponentIndexer(Indexer):
    """Keys are vectors of `length` whole numbers below `levels`. Each row reads one component."""

    def __init__(self, length: int, components: Iterable[int], levels: int = 2) -> None:
        self.length = whole_number("length", length, 1, 2**32)
        self.components = [whole_number("a component", at, 0, self.length - 1) for at in components]
        super().__init__(whole_number("levels", levels, 2, _MAX_WIDTH), len(self.components))

    @classmethod
    def random(cls, length: int, depth: int, levels: int = 2, *, seed: int = 0) -> Self:
        length = whole_number("length", length, 1, 2**32)
        return cls(length, choose(length, whole_number("depth", depth, 1, length), seed), levels)

    def encode(self, keys: Iterable[Any]) -> Array:
        vectors = [whole_keys(vector, self.width - 1) for vector in as_list(keys)]
        for vector in vectors:
            if len(vector) != self.length:
                raise ValueError(f"expected {self.length} components, found {len(vector)}")
        return np.array([vector[self.components] for vector in vectors]).reshape(-1, self.depth)

    def shape(self) -> dict[str, object]:
        return {"length": self.length, "components": self.components}

    def write(self, writer: Writer) -> None:
        writer.uint(self.length, self.depth, *self.components, self.width)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        length, depth = reader.uint(), reader.uint(_MAX_DEPTH)
        return cls(length, [reader.uint() for _ in range(depth)], reader.uint())


Document = Key | Iterable[Key]

_WORD = re.compile(r"\w+")


def _text(key: Key) -> str:
    """Returns a key as text. Bytes that are not UTF-8 become surrogate escapes."""
    return key_bytes(key).decode(errors="surrogateescape")


def _terms(document: Document) -> list[str]:
    """Returns the words of a text, or the items of a collection, with their case folded."""
    if isinstance(document, Key):
        return [word.casefold() for word in _WORD.findall(_text(document))]
    return [_text(term).casefold() for term in as_list(document)]


class DocumentIndexer(Indexer):
    """Keys are texts or collections of terms. Each row reads one term of a lexicon.

    There is a row for each term, in sorted order, or for a random `depth` of them. A term's value
    is its count in the text times its weight, rounded, and at most `levels` - 1. Presence, term
    frequency and TF-IDF differ only in those weights and levels.
    """

    def __init__(
        self, weights: Mapping[str, float], levels: int, *, depth: int | None = None, seed: int = 0
    ) -> None:
        folded = dict(zip(_terms(weights), map(real_weight, weights.values()), strict=True))
        self.terms = sorted(folded)
        if depth is not None:
            chosen = choose(len(folded), whole_number("depth", depth, 1, len(folded)), seed)
            self.terms = [self.terms[index] for index in chosen]
        rows = whole_number("the number of terms in use", len(self.terms), 1, _MAX_DEPTH)
        super().__init__(whole_number("levels", levels, 2, _MAX_WIDTH), rows)
        self.weights = [folded[term] for term in self.terms]
        self._rows = {term: row for row, term in enumerate(self.terms)}

    @classmethod
    def presence(cls, lexicon: Iterable[str], **sampling: Any) -> Self:
        return cls.term_frequency(lexicon, 2, **sampling)

    @classmethod
    def term_frequency(cls, lexicon: Iterable[str], levels: int = 16, **sampling: Any) -> Self:
        return cls(dict.fromkeys(map(_text, as_list(lexicon)), 1), levels, **sampling)

    @classmethod
    def tf_idf(
        cls, lexicon: Iterable[str], corpus: Iterable[Document], levels: int = 64, **sampling: Any
    ) -> Self:
        """Weighs each term by log2((1 + documents) / (1 + documents with it)) in `corpus`."""
        documents = as_list(corpus)
        holders = Counter(term for document in documents for term in set(_terms(document)))
        weights = {
            term: math.log2((1 + len(documents)) / (1 + holders[term]))
            for term in _terms(as_list(lexicon))
        }
        return cls(weights, levels, **sampling)

    def encode(self, keys: Iterable[Document]) -> Array:
        documents, highest = as_list(keys), self.width - 1
        vectors = np.zeros((len(documents), self.depth), np.min_scalar_type(highest))
        for vector, document in zip(vectors, documents, strict=True):
            for term, count in Counter(_terms(document)).items():
                if (row := self._rows.get(term)) is not None:
                    vector[row] = round(min(count * self.weights[row], highest))
        return vectors

    def shape(self) -> dict[str, object]:
        return {"terms": self.terms, "weights": self.weights}

    def write(self, writer: Writer) -> None:
        writer.names(pa.array([t.encode(errors="surrogateescape") for t in self.terms], BINARY))
        writer.numbers(np.array(self.weights))
        writer.uint(self.width)

    @classmethod
    def read(cls, reader: Reader, secret: bytes | None) -> Self:
        terms = reader.names().to_pylist()
        weights = reader.numbers(len(terms)).tolist()
        return cls(dict(zip(terms, weights, strict=True)), reader.uint())


# These families can be stored, by their `write` and `read`. A family's code is its place here, so
# only append.
_FAMILIES = (
    HashIndexer,
    IntegerIndexer,
    DigitIndexer,
    MaskIndexer,
    ComponentIndexer,
    DocumentIndexer,
)


def write_indexer(writer: Writer, indexer: Indexer) -> None:
    """Writes the code of the indexer's family, and then its settings."""
    family = type(indexer)
    if not isinstance(indexer, _FAMILIES) or family not in _FAMILIES:  # a subclass may differ
        raise ValueError(f"only built-in hash families can be stored, not {family.__name__}")
    writer.uint(_FAMILIES.index(family))
    indexer.write(writer)


def read_indexer(reader: Reader, secret: bytes | None) -> Indexer:
    return _FAMILIES[reader.uint(len(_FAMILIES) - 1)].read(reader, secret)
