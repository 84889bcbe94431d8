"""Applies the steps that may follow a field, as in `value.email | trim | lower`.

A new step is one function here, with the decorator `_step`. It takes a column and the step's
arguments, and raises ValueError only for arguments that it cannot use. A value that it cannot take
is marked to be skipped. The helpers for IP addresses and compressed data follow the steps.
"""

import binascii
import re
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from ipaddress import IPv6Address
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from consumer.columns.column import CODES, Column, faults_at, mask_of
from consumer.columns.patterns import Utf8Column, check_pattern, group_names, holds
from consumer.columns.times import time_reader, zone_named
from consumer.fields import Call, FieldPath
from consumer.records import MAX_DECIMAL_BYTES, MAX_RECORD_BYTES, Indexes, Skip, SkipError

_Function = Callable[..., Column]


@dataclass(frozen=True)
class StepType:
    """A step type is a step's function, with what the rest of the service must know of it."""

    function: _Function
    example: str
    unwraps: bool = False
    """If true, the step works on the undecoded bytes when it directly follows `key` or `value`."""
    binary: bool = False
    """Whether it can take raw bytes, from which a final line feed must not be trimmed."""
    format: str | None = None
    """The format in which its result is then decoded."""


STEPS: dict[str, StepType] = {}


def apply(call: Call, column: Column) -> Column:
    """Applies one step of a field, such as `| lower`, to all the values in a column."""
    return STEPS[call.name].function(column, *call.arguments)


def wrappers(path: FieldPath) -> int:
    """Returns how many steps, such as `| gzip`, unwrap a key or value before it is decoded."""
    if path.root not in ("key", "value"):
        return 0
    unwraps = [isinstance(step, Call) and STEPS[step.name].unwraps for step in path.steps]
    return unwraps.index(False) if False in unwraps else len(unwraps)


def _step(example: str, **traits: Any) -> Callable[[_Function], _Function]:
    """Registers a step for fields, like `| lower`. `example` names it, and is shown in errors."""

    def register(function: _Function) -> _Function:
        STEPS[example.partition("(")[0]] = StepType(function, example, **traits)
        return function

    return register


def _on_text(column: Column, kernel: Callable[..., pa.Array], *arguments: Any) -> Column:
    """Applies one of Arrow's string functions to a column's keys."""
    utf8 = Utf8Column(column)
    return column.keyed.derive(utf8.keys(kernel(utf8.texts, *arguments)), is_text=True)


def _unescaped(text: str) -> str:
    r"""Turns the escapes \n, \r, \t and \\ in a configured argument into their characters."""
    escapes = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\"}
    return re.sub(r"\\([nrt\\])", lambda escape: escapes[escape[1]], text)


@_step("lower")
def _lower(column: Column) -> Column:
    return _on_text(column, pc.utf8_lower)


@_step("trim")
def _trim(column: Column, characters: str = "") -> Column:
    if characters:
        return _on_text(column, pc.utf8_trim, _unescaped(characters))
    return _on_text(column, pc.utf8_trim_whitespace)


@_step(r'replace("\d+", "N")')
def _replace(column: Column, pattern: str, replacement: str) -> Column:
    check_pattern(pattern)
    return _on_text(column, pc.replace_substring_regex, pattern, replacement)


@_step(r'match("from (\S+)")')
def _match(column: Column, pattern: str) -> Column:
    """Extracts from each text what a regex's one group captures, or else the whole match."""
    check_pattern(pattern)
    if (groups := len(group_names(pattern))) > 1:
        raise ValueError("the pattern has several groups; write all but one as (?:…)")
    matched, [found] = Utf8Column(column).search(pattern, [groups])
    unmatched = faults_at(~matched & ~column.keyed.absent, Skip.NO_MATCH)
    return column.keyed.derive(found, unmatched, is_text=True)


@_step('split(",")')
def _split(column: Column, separator: str) -> Column:
    if not separator:
        raise ValueError("the separator is empty")
    return column.keyed.derive(pc.split_pattern(column.keys, _unescaped(separator)), is_text=True)


_ID = (
    r"^-?\d+$|\d{4}|^[[:xdigit:]-]{8,}$"  # numbers, dates, UUIDs and digests
    r"|^[[:alpha:]]+[-_:]\d+$|^[[:alpha:]]\d{3}$"  # order-7, t042
    r"|^[[:alpha:]]+[-_:.][[:xdigit:]][[:xdigit:]-]{7,}$|\d\.\d+\.\d+\.\d"  # i-0ab12cd3, addresses
)
_EMAIL = r".(@|%40).+\."
_SUFFIX = r"((?:\.(?:[a-z]{2,7}\d?|[a-z]\d[a-z]\d?|[A-Z]{3,4}))+|:[a-z]+(?:[A-Z][a-z]+)*)$"
# A long run of letters and digits is a token if digits are strewn in it.
_LONG_RUN, _STREWN_DIGITS = r"[[:alnum:]]{12}", r"\d\D+\d|\d{3}"
# Any other token is told from a name by points, which each match of these expressions gives.
_TOKEN = r"^[\w-]{8,}=*$"
_PLAIN_NAME = r"^[a-z_-]*\d{0,3}[a-z_-]*$|^[A-Z_-]+$|^v\d\w*(alpha|beta|rc)\d*$"
_RANDOM_ABOVE = 18
_POINTS = {
    r"[A-Z][a-z]{2,}|[a-z]+|[A-Z]+|\d+": 6,  # random text falls into many short runs
    "[jqxzJQXZ]": 6,
    "^[a-z]{2,8}_[[:alnum:]]{12,}$": 9,  # cus_…
    "[A-Z][a-z]?[aeiou][a-z]|[AEIOU][a-z]{2}|[a-z][aeiou][a-z][aeiou]|By|Id|To|Of|^get": -9,
    "[-_]": -8,
    "[aeiouAEIOU]": -1,
}
_FIRST = pa.scalar(0, pa.int32())
_SLASH, _PLACEHOLDER = pa.scalar("/", pa.string()), pa.scalar("{id}", pa.string())


@_step("route")
def _route(column: Column) -> Column:
    """Turns each URL into its route, as `/users/81?x=1` into `/users/{id}`."""
    return column.map_distinct(lambda urls: _on_text(urls, _routes))


def _routes(urls: pa.StringArray) -> pa.StringArray:
    """Returns the path of each URL, with `{id}` for each segment that looks like an id."""
    paths = urls
    for mark in "?#":
        paths = pc.list_element(pc.split_pattern(paths, mark, max_splits=1), _FIRST)
    if pc.any(pc.invert(pc.starts_with(paths, "/"))).as_py():
        paths = pc.replace_substring_regex(paths, r"^[[:alpha:]]+://[^/]*/?", "/")
    if pc.any(pc.match_substring(paths, ";")).as_py():
        paths = pc.replace_substring_regex(paths, r"(?i);\w*sess(ion)?_?id=[^/;]*", "")
    lists = pc.split_pattern(paths, "/")
    encoded = lists.values.dictionary_encode()
    segments = _without_ids(encoded.dictionary).take(encoded.indices)
    joined = pa.ListArray.from_arrays(lists.offsets, segments, mask=lists.is_null())
    return pc.binary_join(joined, _SLASH)


def _without_ids(segments: pa.StringArray) -> pa.StringArray:
    """Replaces ids among URL path segments by `{id}`. A suffix such as .json or :cancel stays."""
    stems = pc.replace_substring_regex(segments, _SUFFIX, "")
    is_id = holds(stems, _ID) | (holds(stems, _LONG_RUN) & holds(stems, _STREWN_DIGITS))
    if (is_open := ~is_id & holds(stems, _TOKEN) & ~holds(stems, _PLAIN_NAME)).any():
        count = partial(pc.count_substring_regex, stems.filter(is_open))
        points = sum(np.asarray(count(pattern)) * each for pattern, each in _POINTS.items())
        is_id[is_open] = points > _RANDOM_ABOVE
    is_email = holds(segments, _EMAIL)
    has_suffix = is_id & ~is_email & mask_of(pc.not_equal(stems, segments))
    suffixed = pc.replace_substring_regex(segments.filter(has_suffix), f"^.*?{_SUFFIX}", r"{id}\1")
    replaced = pc.if_else(is_id | is_email, _PLACEHOLDER, segments)
    return pc.replace_with_mask(replaced, has_suffix, suffixed)


@_step("address", binary=True)
def _address(column: Column) -> Column:
    """Reads an IP address from text, with or without a port, or else from 4 or 16 raw bytes."""
    texts = column.map_distinct(partial(_rewritten, _from_text, Skip.BAD_STEP))
    if column.is_text or not texts.keys.null_count:
        return texts
    # Only bytes that did not read as text may be a raw address. A string never is one.
    failed = zip(column.objects, texts.absent.tolist(), strict=True)
    raw = column.derive(
        [each if absent and type(each) is bytes else None for each, absent in failed]
    )
    packed = raw.map_distinct(partial(_rewritten, _from_bytes, Skip.BAD_STEP))
    faults = np.where(packed.absent, texts.faults, column.faults)
    return column.derive(pc.coalesce(texts.keys, packed.keys), faults, is_text=True)


@_step("json", format="json")
def _json(column: Column) -> Column:
    """Passes on the text for the step `| json`. `Table` parses it, keeping the members in use."""
    return column.keyed


@_step("base64", unwraps=True)
def _base64(column: Column) -> Column:
    return column.keyed.map(decode_base64)


_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def decode_base64(text: bytes) -> bytes:
    """Decodes standard or URL-safe Base64, padded or not, and ignores a JSON string's quotes."""
    digits = text.translate(_URL_SAFE, b'\r\n"').rstrip(b"=")
    return binascii.a2b_base64(digits + b"=" * (-len(digits) % 4), strict_mode=True)


@_step("gzip", unwraps=True)
def _gzip(column: Column) -> Column:
    """Decompresses each gzip or zlib value. The values of one record share the size limit."""
    results: list[bytes | None] = [None] * len(column)
    faults = np.zeros(len(column), np.uint8)
    left: dict[int, int] = defaultdict(lambda: MAX_RECORD_BYTES)
    entries = zip(column.records.tolist(), column.keyed.objects, strict=True)
    for at, (record, data) in enumerate(entries):
        if data is None:
            continue
        try:
            results[at] = unpacked = inflate(data, left[record])
            left[record] -= len(unpacked)
        except ValueError:
            faults[at] = CODES[Skip.BAD_STEP]
        except SkipError as error:
            faults[at], left[record] = CODES[error.reason], 0
    return column.derive(results, faults)


@_step("bytes(0, -8)", unwraps=True)
def _bytes(column: Column, start: int, stop: int | None = None) -> Column:
    """Cuts each value to `[start:stop]`, and marks one too short for that to be skipped."""
    if stop is not None and stop < 0 <= start:  # from the front to a place counted from the end
        least = start - stop
    elif stop is None or start < stop < 0 or 0 <= start < stop:
        least = max(abs(start), stop or 0)
    else:
        raise ValueError("it must end after its start")

    def cut(data: bytes) -> bytes:
        if len(data) < least:
            raise ValueError("too short")
        return data[start:stop]

    return column.keyed.map(cut)


@_step("int", binary=True)
def _int(column: Column) -> Column:
    """Reads 1 to 8 raw bytes as a signed, big-endian number."""

    def number(value: Any) -> int:
        if type(value) is not bytes or column.is_text or not 1 <= len(value) <= 8:
            raise ValueError("no packed number")
        return int.from_bytes(value, signed=True)

    return column.map(number)


@_step("decimal(2)", binary=True)
def _decimal(column: Column, scale: int | None = None) -> Column:
    """Reads a decimal from the raw bytes of its digits, as Kafka Connect writes it."""

    def number(value: Any) -> Decimal:
        digits, places = value, scale
        if type(value) is dict:  # Debezium's VariableScaleDecimal
            digits, places = value.get("value"), value.get("scale")
            digits = decode_base64(digits.encode()) if type(digits) is str else digits
        packed = type(digits) is bytes and not column.is_text
        if not packed or type(places) is not int or not 1 <= len(digits) <= MAX_DECIMAL_BYTES:
            raise ValueError("no packed decimal")
        return Decimal(f"{int.from_bytes(digits, signed=True)}e{-places}")

    return column.map(number)


@_step('time("%Y%m%d%H%M", "America/New_York")')
def _time(column: Column, layout: str, zone: str = "UTC") -> Column:
    """Parses each value as a time. `layout` is a strptime format, `auto` or `days`."""
    read = time_reader(layout, zone_named(zone))
    if layout == "auto":  # a list or a number would lose its meaning as a key
        return column.map(read)
    return column.map_distinct(lambda distinct: distinct.map(read))


_UNIT_NAMES = {
    1: "ns nanosecond nanoseconds",
    10**3: "us µs μs microsecond microseconds",
    10**6: "ms msec millis millisecond milliseconds",
    10**9: "s sec secs second seconds",
    60 * 10**9: "m min mins minute minutes",
    3600 * 10**9: "h hr hrs hour hours",
    86_400 * 10**9: "d day days",
    604_800 * 10**9: "w week weeks",
}
_NANOSECONDS = {name: size for size, names in _UNIT_NAMES.items() for name in names.split()}
_AMOUNT = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?"
_DURATION = rf"^[-+]?(?:{_AMOUNT} ?(?:{'|'.join(_NANOSECONDS)}),? ?)+$"
_OTHER_SPELLINGS = {
    # ISO 8601, without years and months, which have no fixed length
    r"^(-?)p((?:[\d.]+[wd])*)(?:t(-?(?:[\d.]+[hms])+))?$": r"\1\2\3",
    r"^(-?)(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$": r"\1\2h\3m\4s",
}


@_step("duration")
def _duration(column: Column, unit: str = "") -> Column:
    """Reads 850µs, 1m30s, PT1M30S or 00:01:30 as seconds. `unit` is that of a bare number."""
    if unit and unit not in _NANOSECONDS:
        raise ValueError("the unit is none of ns, us, ms, s, m, h, d and w")
    return column.map_distinct(partial(_seconds, unit))


def _seconds(unit: str, column: Column) -> Column:
    """Returns each duration in seconds, as the sum of its amounts times their units."""
    texts = pc.utf8_lower(pc.ascii_trim_whitespace(Utf8Column(column).texts))
    is_empty = column.absent | mask_of(pc.is_in(texts, pa.array(["", "-"])))
    if not (is_valid := holds(texts, _DURATION)).all():
        bare = {rf"^[-+]?{_AMOUNT}$": rf"\0{unit}", "^0$": "0s"}
        for pattern, replacement in (_OTHER_SPELLINGS | bare).items():
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        is_valid = holds(texts, _DURATION)
    texts = pc.if_else(is_valid, texts, "0s")
    units = pc.split_pattern_regex(texts, f"[-+, ]*{_AMOUNT} ?")
    amounts = pc.split_pattern_regex(pc.ascii_ltrim(texts, "+-"), " ?[a-df-zµμ][a-z]*,? ?")
    # Both splits leave one empty text in each list, at opposite ends.
    names, numbers = pc.list_slice(units, 1).flatten(), amounts.flatten()
    numbers = numbers.filter(pc.not_equal(numbers, "")).cast(pa.float64())
    unit_indexes = pc.index_in(pc.ascii_rtrim(names, ", "), pa.array(_NANOSECONDS))
    parts = np.take(list(_NANOSECONDS.values()), unit_indexes) * np.asarray(numbers)
    owners = pc.list_parent_indices(pc.list_slice(units, 1))
    seconds = np.bincount(owners, parts, len(texts)).round() / 1e9
    seconds[mask_of(pc.starts_with(texts, "-"))] *= -1
    refused = faults_at(~is_valid & ~is_empty, Skip.BAD_STEP)
    return column.derive(pa.array(seconds, mask=~is_valid), refused)


# IP addresses: from text to their 4 or 16 bytes, and from those to an address or a network.

_IPV4_MAPPED = bytes(10) + b"\xff\xff"
_OCTETS = pa.array([str(octet) for octet in range(256)], pa.binary())
_DOT = pa.scalar(b".", pa.binary())
# Java prints a socket's address as host/1.2.3.4:80.
_ENDPOINT = re.compile(rb"\s*(?:[\w.-]*/)?(?:\[(.+)\](?::\d+)?|([\d.]+):\d+|(\S+))\s*")
_PRINTABLE = re.compile(rb"[ -~]{16}")


def networks_of(column: Column, prefix: int | None, prefix6: int | None) -> Column:
    """Returns each IP address's CIDR network, or the address if its IP version has no prefix."""
    return _rewritten(_packed, Skip.BAD_ADDRESS, column, prefix, prefix6)


def _rewritten(
    read: Callable[[bytes], bytes | None],
    reason: Skip,
    column: Column,
    prefix: int | None = None,
    prefix6: int | None = None,
) -> Column:
    """Returns each IP address in its standard spelling, or its network if a prefix is given.

    `read` parses a value to 4 or 16 bytes. One that it cannot parse is skipped under `reason`.
    """
    packed = [None if key is None else read(key) for key in column.keyed.objects]
    addresses = _written(packed, prefix, prefix6)
    refused = mask_of(addresses.is_null()) & ~column.keyed.absent
    return column.derive(addresses, faults_at(refused, reason), is_text=True)


def _from_text(text: bytes) -> bytes | None:
    """Returns the bytes of an address that may have a port or brackets, or None."""
    packed = _packed(text)
    if not packed and (endpoint := _ENDPOINT.fullmatch(text)):
        return _packed(endpoint[endpoint.lastindex or 0])
    return packed


def _from_bytes(data: bytes) -> bytes | None:
    """Returns raw bytes if they can be an IP address. Sixteen printable ones are taken for text."""
    is_packed = len(data) in (4, 16) and not _PRINTABLE.match(data)
    return data.removeprefix(_IPV4_MAPPED) if is_packed else None


def _written(packed: list[bytes | None], prefix: int | None, prefix6: int | None) -> pa.BinaryArray:
    """Formats binary IP addresses as text, or as CIDR networks if a prefix length is given."""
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
    """Parses the text of an IP address to its 4 or 16 bytes, or returns None if it is not one."""
    try:
        text = key.decode()
        if ":" in text:
            return inet_pton(AF_INET6, text.partition("%")[0]).removeprefix(_IPV4_MAPPED)
        return inet_pton(AF_INET, text)
    except (OSError, ValueError):
        return None


def _dotted(octets: NDArray[np.uint8], suffix: str) -> pa.BinaryArray:
    """Writes each row of 4 bytes as an IPv4 address, followed by the suffix."""
    parts = map(_OCTETS.take, np.ascontiguousarray(octets.T))
    address = pc.binary_join_element_wise(*parts, _DOT)
    # No address is longer than this, so the slice is its end.
    return pc.binary_replace_slice(address, 15, 15, suffix)


def _with_colons(octets: NDArray[np.uint8], suffix: str) -> pa.BinaryArray:
    """Writes each row of 16 bytes as an IPv6 address, followed by the suffix."""
    encoded = pa.array(octets.view("V16").ravel().tolist(), pa.binary()).dictionary_encode()
    texts = [
        # The C library would write the end of such a low address as IPv4.
        (inet_ntop(AF_INET6, each) if any(each[:10]) else str(IPv6Address(each))) + suffix
        for each in encoded.dictionary.tolist()
    ]
    return pa.array(texts, pa.binary()).take(encoded.indices)


# Data that a producer compressed itself. Unpacking stops at the size limit.

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
DEFLATE = -zlib.MAX_WBITS
_GZIP = zlib.MAX_WBITS | 16
_GZIP_MAGIC = b"\x1f\x8b\x08"
_MAX_MEMBERS = 1000


def inflate(data: bytes, limit: int = MAX_RECORD_BYTES, kind: int = _GZIP_OR_ZLIB) -> bytes:
    """Unpacks compressed data. Raises ValueError if it is damaged, and SkipError past the limit."""
    members = []
    for _ in range(_MAX_MEMBERS):  # gzip files that were joined are one file
        member = zlib.decompressobj(kind)
        try:
            members.append(member.decompress(data, limit + 1))
        except zlib.error as error:
            raise ValueError(error) from None
        limit -= len(members[-1])
        if limit < 0:
            break
        if not member.eof:
            raise ValueError("cut short")
        # Some Avro writers leave a part of zlib's checksum behind a deflate block.
        if not (data := member.unused_data) or kind == DEFLATE:
            return b"".join(members)
        kind = _GZIP
    raise SkipError(Skip.TOO_LARGE)


def unpacked_sizes(packed: pa.BinaryArray) -> Indexes:
    """Returns at least the sizes that `inflate` would give, if possible without unpacking.

    A gzip file of one member ends with its size in four bytes, and zlib refuses it if they lie.
    """
    tells_size = mask_of(pc.starts_with(packed, _GZIP_MAGIC))
    tells_size = tells_size & (np.asarray(pc.count_substring_regex(packed, _GZIP_MAGIC)) == 1)
    tells_size &= np.asarray(pc.binary_length(packed)) >= 4
    sizes = np.zeros(len(packed), np.intp)
    last_bytes = pc.binary_slice(packed.filter(tells_size), -4, 2**31 - 1)
    sizes[tells_size] = last_bytes.cast(pa.binary(4)).view(pa.uint32())
    for at in np.flatnonzero(~tells_size & mask_of(packed.is_valid())).tolist():
        with suppress(ValueError, SkipError):
            sizes[at] = len(inflate(packed[at].as_py()))
    return np.minimum(sizes, MAX_RECORD_BYTES)
