"""Decodes the formats that need no schema: JSON, MessagePack, text and binary keys."""

import json
import math
import re
import struct
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from consumer.columns.column import Column, Values, faults_at, mask_of
from consumer.columns.patterns import Utf8Column, group_names
from consumer.columns.times import EPOCH
from consumer.formats.decoder import Decoder, DecoderSpec, Payloads, Steps, as_texts, decode_each
from consumer.formats.framing import PREFIX_LENGTH, PREFIX_MAGIC
from consumer.records import Batch, Skip

_NAME_THAT_STRUCTS_REFUSE = re.compile(r'["\\\x00-\x1f]')
_LENIENT_SPELLINGS = (b"NaN", b"Infinity", b"\\ud", b"\\uD")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_MAX_EXPONENT_DIGITS = 9
_MAX_INTEGER_DIGITS = sys.int_info.default_max_str_digits


class _ProjectingDecoder(Decoder):
    """Finds members in documents that msgspec has decoded to a `_projection`.

    An object is a struct there, unless a sketch uses all of it or it needed a second try.
    """

    def members(self, parents: Column, name: str) -> Values:
        attribute = _attribute_for(name)
        try:
            return _reader_of(attribute)(parents.objects)
        except AttributeError:
            return [
                parent.get(name) if type(parent) is dict else getattr(parent, attribute, None)
                for parent in parents.objects
            ]


def _projection(paths: Collection[Steps]) -> Any:
    """Returns a msgspec type that accepts any JSON, but builds only the fields on these paths."""
    if () in paths:
        return Any
    in_members: dict[str, list[Steps]] = defaultdict(list)
    in_elements: list[Steps] = []
    for path in paths:
        if isinstance(path[0], str):
            in_members[path[0]].append(path[1:])
        else:  # an index, a lookup or `[*]`; all elements of a list share a type
            in_elements.append(path[1:])
    if any(map(_NAME_THAT_STRUCTS_REFUSE.search, in_members)):
        return Any
    names = {_attribute_for(name): name for name in in_members}
    fields = [(attribute, _projection(in_members[name]), None) for attribute, name in names.items()]
    struct: Any = msgspec.defstruct("Object", fields, rename=names, gc=False)
    elements: Any = list.__class_getitem__(_projection(in_elements) if in_elements else msgspec.Raw)
    return struct | elements | str | int | float | bool | None


def _attribute_for(name: str) -> str:
    """Returns a valid Python attribute name for a JSON field, whose own name may be any text."""
    return f"member_{name.encode().hex()}"


@lru_cache(maxsize=1024)
def _reader_of(attribute: str) -> Callable[[Values], Values]:
    """Returns a function that takes an attribute out of each struct, twice as fast as `attrgetter`.

    Python has that speed only for a name that stands in the code. `_attribute_for` writes a name
    as hex digits, so no text from a record or a file is run.
    """
    code = f"lambda structs: [None if s is None else s.{attribute} for s in structs]"
    reader: Callable[[Values], Values] = eval(code)
    return reader


class JsonDecoder(_ProjectingDecoder):
    """Decodes JSON, bare or behind a Schema Registry prefix."""

    def __init__(self, spec: DecoderSpec) -> None:
        self._decode = msgspec.json.Decoder(_projection(spec.paths)).decode

    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        garbled: set[bytes] = set()
        decoded = decode_each(payloads, self._attempt, partial(self._retry, garbled))
        self.garbled = {n for n, each in enumerate(payloads) if each in garbled} if garbled else ()
        return decoded

    def _attempt(self, payloads: Sequence[Any]) -> Iterator[Any]:
        """Decodes payloads on the fast path, as strict JSON. `_retry` gets those that fail."""
        # Only a matter of speed: `_retry` takes the prefix off a record that this misses.
        prefixed = next(filter(None, payloads), b"").startswith(PREFIX_MAGIC)
        return map(self._decode, map(_without_prefix, payloads) if prefixed else payloads)

    def _retry(self, garbled: set[bytes], payload: bytes, error: Exception) -> Any:
        """Reads what real producers write and strict JSON forbids: a BOM, NaN, half an emoji."""
        body = _without_prefix(payload)
        if body is not payload:
            try:
                return self._decode(body)
            except ValueError as later_error:
                error = later_error
        out_of_range = isinstance(error, msgspec.ValidationError)  # any other shape is accepted
        if body.isascii() and not (out_of_range or any(map(body.__contains__, _LENIENT_SPELLINGS))):
            raise ValueError("not JSON")
        text = body.decode("utf-8-sig", "surrogateescape")
        if _STRAY_BYTE.search(text):
            garbled.add(payload)
        return json.loads(text, parse_float=_number, parse_int=_integer)


def _without_prefix(payload: bytes) -> bytes:
    """Strips the Schema Registry's magic byte and schema id from a payload that has them."""
    return payload[PREFIX_LENGTH:] if payload and not payload[0] else payload


def _integer(text: str) -> int | Decimal:
    return int(text) if len(text) <= _MAX_INTEGER_DIGITS else Decimal(text)


def _number(text: str) -> float | Decimal:
    """Reads a JSON number. 1e400 and 1e500 stay different keys, though no float holds either."""
    number = float(text)
    exponent = text.lower().partition("e")[2]
    return Decimal(text) if math.isinf(number) and len(exponent) < _MAX_EXPONENT_DIGITS else number


def _read_extension(code: int, data: memoryview) -> datetime | bytes:
    """Returns Fluentd's EventTime as a time, and any other MessagePack extension as its bytes."""
    if code != 0 or len(data) != 8:
        return bytes(data)
    seconds, nanoseconds = struct.unpack(">II", data)
    return EPOCH + timedelta(seconds=seconds, microseconds=nanoseconds // 1000)


_msgpack_decoder = partial(msgspec.msgpack.Decoder, ext_hook=_read_extension)
read_msgpack = _msgpack_decoder().decode


class MsgpackDecoder(_ProjectingDecoder):
    """Decodes MessagePack."""

    def __init__(self, spec: DecoderSpec) -> None:
        self._decode = _msgpack_decoder(_projection(spec.paths)).decode

    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        # The second try reads what JSON has no shape for, such as a map with numbers for keys.
        return decode_each(payloads, partial(map, self._decode), lambda bad, _: read_msgpack(bad))


class TextDecoder(Decoder):
    """Decodes text, less its final line break. The named groups of `pattern` are its members."""

    def __init__(self, spec: DecoderSpec) -> None:
        self._pattern = spec.pattern or ""
        names = group_names(self._pattern)
        wanted = {path[0] for path in spec.paths if path}
        self._groups = {names.index(name) + 1: name for name in names if name in wanted}

    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        column = as_texts(payloads)
        texts = column.keys
        if mask_of(ended := pc.ends_with(texts, "\n")).any():
            trimmed = pc.ascii_rtrim(texts.view(pa.string()), "\r\n").view(pa.binary())
            texts = pc.if_else(ended, trimmed, texts)
        return column.derive(texts)

    def opened(self, documents: Column) -> Column:
        """Splits each text into fields by the stream's `pattern`, a regex with named groups.

        A text that does not match, or that matches on several lines, is marked to be skipped.
        """
        texts = Utf8Column(documents)
        matched, groups = texts.search(self._pattern, self._groups)
        return documents.derive(
            pa.StructArray.from_arrays(groups, list(self._groups.values())),
            faults_at(~matched & ~documents.absent, Skip.NO_MATCH),
            faults_at(texts.match_in_several_lines(self._pattern), Skip.SEVERAL_LINES),
            is_text=True,
        )

    def members(self, parents: Column, name: str) -> Values:
        groups: pa.StructArray = parents.values
        group: Values = groups.field(name)
        return group


class FunctionDecoder(Decoder):
    """Decodes each payload with one function, which raises for a bad one."""

    def __init__(self, read: Callable[[bytes], Any]) -> None:
        self._read = read

    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        return decode_each(payloads, partial(map, self._read))
