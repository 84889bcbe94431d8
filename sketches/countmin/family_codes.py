"""The hash families that can be stored. A family's code is its place here, so only append."""

from sketches.codec import Reader, Writer
from sketches.countmin.documents import DocumentIndexer
from sketches.countmin.families import ComponentIndexer, DigitIndexer, MaskIndexer
from sketches.countmin.indexer import HashIndexer, Indexer, IntegerIndexer, StoredIndexer

_FAMILIES: tuple[type[StoredIndexer], ...] = (
    HashIndexer,
    IntegerIndexer,
    DigitIndexer,
    MaskIndexer,
    ComponentIndexer,
    DocumentIndexer,
)


def write_indexer(writer: Writer, indexer: Indexer) -> None:
    for code, family in enumerate(_FAMILIES):
        if isinstance(indexer, family) and type(indexer) is family:
            writer.uint(code)
            return indexer.write(writer)
    raise ValueError(f"only built-in hash families can be stored, not {type(indexer).__name__}")


def read_indexer(reader: Reader, secret: bytes | None) -> Indexer:
    return _FAMILIES[reader.uint(len(_FAMILIES) - 1)].read(reader, secret)
