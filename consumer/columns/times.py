"""How a time field becomes milliseconds since the epoch."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from email.utils import parsedate_to_datetime
from itertools import repeat
from operator import floordiv, sub
from typing import Any

import numpy as np

from consumer.columns.column import NUMERIC_TEXT, Values, string_of
from consumer.records import Times
from consumer.runtime import DAY, NO_TIME, wall_clock

# As seconds the first bound is the year 5138, and as milliseconds 1973: no real time is in doubt.
_SECONDS_BELOW, _MILLIS_BELOW, _MICROS_BELOW, _NANOS_BELOW = 10**11, 10**14, 10**17, 10**20
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_MAX_TEXT_LENGTH = 80
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)")
_ZONE_NAME = re.compile(r"\[[\w/+-]+\]$| ?(?:UTC|GMT)$")
_GO_ZONE = re.compile(r"(?<=\d) ([-+]\d{4}) [-+\w]+(?: m=[-+][\d.]+)?$")
_NUMERIC = re.compile(NUMERIC_TEXT)
_ACCESS_LOG = re.compile(r"^\[?(\d\d?)/(\w{3})/(\d{4}):([^\]]*)\]?$")
_KNOWN_ZONE = re.compile(r" \d{4} [\d:]+(?: [-+]\d{4})?$")


def times_of(values: Values) -> Times:
    """NO_TIME for all that is not a time. A time with no offset is in UTC."""
    kinds = set(map(type, values))
    if kinds == {int}:
        with suppress(OverflowError):
            return _from_integers(np.fromiter(values, np.int64, len(values)))
    if kinds == {str} or kinds == {datetime}:
        with suppress(ValueError, TypeError):  # not all ISO 8601, or not all with an offset
            moments = map(datetime.fromisoformat, values) if str in kinds else values
            since = map(floordiv, map(sub, moments, repeat(_EPOCH)), repeat(_MILLISECOND))
            return np.maximum(np.fromiter(since, np.int64, len(values)), NO_TIME)
    if kinds == {str} or kinds == {bytes}:
        known = {text: _time(text) for text in set(values)}
        return np.fromiter(map(known.__getitem__, values), np.int64, len(values))
    return np.fromiter(map(_time, values), np.int64, len(values))


def _from_integers(numbers: Times) -> Times:
    if numbers.min() >= _SECONDS_BELOW and numbers.max() < _MILLIS_BELOW:
        return numbers
    return np.select(
        [numbers < bound for bound in (0, _SECONDS_BELOW, _MILLIS_BELOW, _MICROS_BELOW)],
        [NO_TIME, numbers * 1000, numbers, numbers // 1000],
        numbers // 1_000_000,
    )


def written_time(value: Any) -> datetime | float | Decimal | None:
    """The time or the number that a value spells. A time keeps its offset, or its lack of one."""
    if isinstance(value, str | bytes):
        return _parse(value)
    if type(value) is list:
        return _from_parts(value)
    if type(value) is date:
        return datetime(value.year, value.month, value.day)
    return value if isinstance(value, datetime) or type(value) in (int, float, Decimal) else None


def time_reader(layout: str, zone: tzinfo) -> Callable[[Any], datetime]:
    """For `auto`, `days` or a layout of strptime. The reader raises ValueError for a misfit."""
    if layout == "days":
        return lambda value: datetime(1970, 1, 1, tzinfo=zone) + timedelta(int(string_of(value)))
    if layout == "auto":
        return lambda value: _EPOCH + _known(_time(value, zone)) * _MILLISECOND
    if not re.search("%[djc]", layout):
        raise ValueError("the layout has no day; write it with %Y, %m, %d, %H, %M and %S")
    try:
        datetime.strptime(_EPOCH.strftime(layout), layout)
    except re.error:
        raise ValueError("the layout has a part twice") from None

    def read(text: str, layout: str) -> datetime:
        moment = datetime.strptime(text, layout)
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)

    if re.search("%[Yyc]", layout):
        return lambda value: read(string_of(value).strip(), layout)
    latest = _EPOCH + (wall_clock() + DAY) * _MILLISECOND

    def read_without_year(value: Any) -> datetime:
        for year in range(latest.year + 1, latest.year - 5, -1):
            with suppress(ValueError):  # 29 February
                if (moment := read(f"{year} {string_of(value).strip()}", f"%Y {layout}")) <= latest:
                    return moment
        raise ValueError("no such time")

    return read_without_year


def _known(time: int) -> int:
    if time == NO_TIME:
        raise ValueError("no time")
    return time


def _time(value: Any, zone: tzinfo = UTC) -> int:
    written = written_time(value)
    if not isinstance(written, datetime):
        return NO_TIME if written is None else _from_number(written)
    moment = written if written.tzinfo else written.replace(tzinfo=zone)
    return max((moment - _EPOCH) // _MILLISECOND, NO_TIME)


def _from_number(number: float | Decimal) -> int:
    if not 0 <= number < _NANOS_BELOW:
        return NO_TIME
    if number < _SECONDS_BELOW:
        return round(number * 1_000_000) // 1000
    if number < _MILLIS_BELOW:
        return int(number)
    return int(number) // (1000 if number < _MICROS_BELOW else 1_000_000)


def _from_parts(parts: list[Any]) -> datetime | None:
    """Jackson writes Java's local times as [year, month, day, hour, minute, second, nanos]."""
    with suppress(ValueError, TypeError, OverflowError):
        if len(parts) <= 7:
            return datetime(*parts[:6], *(nanos // 1000 for nanos in parts[6:]))
    return None


def _parse(value: str | bytes) -> datetime | float | None:
    if len(value) > _MAX_TEXT_LENGTH:
        return None
    text = (value.decode(errors="replace") if isinstance(value, bytes) else value).strip()
    if _NUMERIC.fullmatch(text):
        return int(text) if text.isdigit() else float(text)
    text = _ZONE_NAME.sub("", _GO_ZONE.sub(r"\1", text))
    with suppress(ValueError):
        return datetime.fromisoformat(_YEAR_FIRST.sub(r"\1-\2-\3", text).upper())
    text = _ACCESS_LOG.sub(r"\1 \2 \3 \4", text)
    if _KNOWN_ZONE.search(text):  # the mail parser would take CET for UTC
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(text)
    return None
