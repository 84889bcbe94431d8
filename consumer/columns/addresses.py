"""IP addresses: from text to their 4 or 16 bytes, and from those to an address or a network."""

import re
from collections.abc import Callable
from functools import partial
from ipaddress import IPv6Address
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from consumer.columns.column import Column, faults_at, mask_of
from consumer.model.skips import Skip

_IPV4_MAPPED = bytes(10) + b"\xff\xff"
_OCTETS = pa.array([str(octet) for octet in range(256)], pa.binary())
_DOT = pa.scalar(b".", pa.binary())
# Java prints a socket's address as host/1.2.3.4:80.
_ENDPOINT = re.compile(rb"\s*(?:[\w.-]*/)?(?:\[(.+)\](?::\d+)?|([\d.]+):\d+|(\S+))\s*")
_PRINTABLE = re.compile(rb"[ -~]{16}")


def networks_of(column: Column, prefix: int | None, prefix6: int | None) -> Column:
    """An address whose family has no prefix stays whole."""
    return _rewritten(_packed, Skip.BAD_ADDRESS, column, prefix, prefix6)


def addresses_of(column: Column) -> Column:
    """From text with or without a port, or else from the 4 or 16 bytes themselves."""
    texts = column.map_distinct(partial(_rewritten, _from_text, Skip.BAD_STEP))
    if column.is_text or not texts.keys.null_count:
        return texts
    failed = zip(column.objects, texts.absent.tolist(), strict=True)
    raw = column.derive(
        [each if absent and type(each) is bytes else None for each, absent in failed]
    )
    packed = raw.map_distinct(partial(_rewritten, _from_bytes, Skip.BAD_STEP))
    faults = np.where(packed.absent, texts.faults, column.faults)
    return column.derive(pc.coalesce(texts.keys, packed.keys), faults, is_text=True)


def _rewritten(
    read: Callable[[bytes], bytes | None],
    reason: Skip,
    column: Column,
    prefix: int | None = None,
    prefix6: int | None = None,
) -> Column:
    packed = [None if key is None else read(key) for key in column.keyed.objects]
    addresses = _written(packed, prefix, prefix6)
    refused = mask_of(addresses.is_null()) & ~column.keyed.absent
    return column.derive(addresses, faults_at(refused, reason), is_text=True)


def _from_text(text: bytes) -> bytes | None:
    packed = _packed(text)
    if not packed and (endpoint := _ENDPOINT.fullmatch(text)):
        return _packed(endpoint[endpoint.lastindex or 0])
    return packed


def _from_bytes(data: bytes) -> bytes | None:
    is_packed = len(data) in (4, 16) and not _PRINTABLE.match(data)
    return data.removeprefix(_IPV4_MAPPED) if is_packed else None


def _written(packed: list[bytes | None], prefix: int | None, prefix6: int | None) -> pa.BinaryArray:
    addresses = pa.array(packed, pa.binary())
    sizes = np.asarray(pc.binary_length(addresses))
    texts = pa.nulls(len(packed), pa.binary())
    for size, length, write in ((4, prefix, _dotted), (16, prefix6, _with_colons)):
        if (chosen := sizes == size).any():
            data = addresses.filter(chosen).buffers()[2]
            octets = np.frombuffer(data, np.uint8, size * int(chosen.sum())).reshape(-1, size)
            if length is not None:
                octets = octets & np.packbits(np.arange(8 * size) < length)
            suffix = "" if length is None else f"/{length}"
            texts = pc.replace_with_mask(texts, chosen, write(octets, suffix))
    return texts


def _packed(key: bytes) -> bytes | None:
    try:
        text = key.decode()
        if ":" in text:
            return inet_pton(AF_INET6, text.partition("%")[0]).removeprefix(_IPV4_MAPPED)
        return inet_pton(AF_INET, text)
    except (OSError, ValueError):
        return None


def _dotted(octets: NDArray[np.uint8], suffix: str) -> pa.BinaryArray:
    parts = map(_OCTETS.take, np.ascontiguousarray(octets.T))
    address = pc.binary_join_element_wise(*parts, _DOT)
    # No address is longer than this, so the slice is its end.
    return pc.binary_replace_slice(address, 15, 15, suffix)


def _with_colons(octets: NDArray[np.uint8], suffix: str) -> pa.BinaryArray:
    encoded = pa.array(octets.view("V16").ravel().tolist(), pa.binary()).dictionary_encode()
    texts = [
        # The C library would write the end of such a low address as IPv4.
        (inet_ntop(AF_INET6, each) if any(each[:10]) else str(IPv6Address(each))) + suffix
        for each in encoded.dictionary.tolist()
    ]
    return pa.array(texts, pa.binary()).take(encoded.indices)
