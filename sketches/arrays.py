"""This module holds the array types, and the array operations that several sketches share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Hashes = NDArray[np.uint64]

_CHUNK = 4096
# Up to here, marking the indexes in use is quicker than sorting them.
_FLAGS_PER_INDEX = 2
MAX_UINT64 = 2**64 - 1
NO_HASHES: Hashes = np.empty(0, np.uint64)


def chunks(length: int, size: int = _CHUNK) -> Iterator[slice]:
    """Yields slices of a batch that are small enough to be worked on in the processor's cache."""
    return (slice(start, start + size) for start in range(0, length, size))


def run_starts(ordered: Array) -> NDArray[np.bool_]:
    """Returns a mask that is true wherever a value differs from the one before it."""
    starts = np.empty(len(ordered), np.bool_)
    starts[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def distinct(*arrays: Array) -> Array:
    """Returns the arrays' distinct values, ascending. This is much faster than `np.unique`."""
    joined = np.concatenate(arrays)
    joined.sort()
    return joined.compress(run_starts(joined))  # indexing by a mask is seven times slower


def locate(ordered: Array, values: Array) -> tuple[Array, NDArray[np.bool_]]:
    """Returns where each value stands in the sorted array, and whether it is there at all."""
    if not len(ordered):
        return np.zeros(len(values), np.intp), np.zeros(len(values), np.bool_)
    places = np.minimum(ordered.searchsorted(values), len(ordered) - 1)
    return places, ordered[places] == values


def renumbered(indexes: Array, limit: int) -> tuple[Array, Array]:
    """Returns the distinct indexes, ascending, and each index's place among them.

    This is a faster `np.unique(indexes, return_inverse=True)` for indexes below `limit`.
    """
    indexes = indexes.astype(np.intp, copy=False)
    if limit <= _FLAGS_PER_INDEX * len(indexes):
        flags = np.zeros(limit, np.bool_)
        flags[indexes] = True
        used = np.flatnonzero(flags)
        if len(used) == limit:
            return used, indexes
        places = np.empty(limit, np.intp)
        places[used] = np.arange(len(used))
        return used, places.take(indexes)
    # With its own position in the low bits of each index, a plain sort does for `argsort`.
    bits = len(indexes).bit_length()
    if int(limit) << bits <= 2**63:
        ordered = indexes << bits
        ordered |= np.arange(len(indexes))
        ordered.sort()
        order = ordered & (2**bits - 1)
        ordered >>= bits
    else:
        ordered = indexes.take(order := np.argsort(indexes))
    starts = run_starts(ordered)
    used = ordered.compress(starts)
    starts[:1] = False
    places = ordered  # new memory would take longer to get than to fill
    places[order] = np.cumsum(starts, dtype=np.min_scalar_type(len(used)))
    return used, places


def narrowed(values: Array) -> Array:
    """Returns a copy of non-negative numbers in the smallest type that holds them exactly."""
    largest = values.max(initial=0).item()
    if values.dtype.kind == "f" and largest > 2**53:
        return values.copy()
    whole = values.astype(np.min_scalar_type(int(largest)))
    return whole if values.dtype.kind != "f" or (whole == values).all() else values.copy()


def plain_number(value: float) -> float:
    """Returns a Python number, which is an `int` if the value is whole and exact."""
    if isinstance(value, int):
        return value
    return int(value) if value <= 2**53 and value == int(value) else float(value)


def pack_bits(values: Array, bits: int) -> bytes:
    """Returns the values end to end in `bits` bits each, least significant bit first."""
    octets = values.astype(f"<u{np.min_scalar_type(2**bits - 1).itemsize}")[:, None].view(np.uint8)
    spread = np.unpackbits(octets, axis=1, count=bits, bitorder="little")
    return np.packbits(spread, bitorder="little").tobytes()


def unpack_bits(data: bytes, count: int, bits: int) -> Array:
    """Returns the values that `pack_bits` packed, in the smallest type that holds them."""
    size = np.min_scalar_type(2**bits - 1).itemsize
    spread = np.zeros((count, 8 * size), np.uint8)
    stream = np.unpackbits(np.frombuffer(data, np.uint8), count=count * bits, bitorder="little")
    spread[:, :bits] = stream.reshape(count, bits)
    return np.packbits(spread, bitorder="little").view(f"<u{size}")
