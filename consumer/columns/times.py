"""Reads the times that records hold, as numbers or as text.

`times_of` reads the spellings that need no settings. `time_reader` is behind the `time` step. In
both, an offset or a zone in the text outranks the zone that is configured.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from email.utils import parsedate_to_datetime
from functools import lru_cache
from itertools import repeat
from operator import floordiv, itemgetter, sub
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from consumer.columns.column import NUMERIC_TEXT, Values, string_of
from consumer.records import Times
from consumer.runtime import DAY, NO_TIME, wall_clock

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# As seconds the first bound is the year 5138, and as milliseconds 1973: no real time is in doubt.
_SECONDS_BELOW, _MILLIS_BELOW, _MICROS_BELOW, _NANOS_BELOW = 10**11, 10**14, 10**17, 10**20
_YEAR_2001, _YEAR_2286 = 10**12, 10**13
_MAX_TEXT_LENGTH = 80

_NUMERIC = re.compile(NUMERIC_TEXT)
_ACCESS_LOG = re.compile(r"\[?(\d\d?)/(\w{3})/(\d{4}):([^\]]*)\]?")
_HTTP_DATE = re.compile(r" \d{4} [\d:]+$")
# Read as time since the epoch, these digits would lie before 1977 or after 2600. Ten digits
# (%Y%m%d%H) are left out, because they are also seconds of the 2030s.
_COMPACT = re.compile(r"(20\d{6})(?:(\d{4})(?:(\d\d)(?:(\d{3})|[.,](\d+))?)?)?")

_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?")
_ZONE = re.compile(r"(?:UTC|GMT)?[-+]\d\d?:?(?:\d\d)?|[A-Za-z]+(?:/[A-Z][\w+-]*)*")
_ZONES_AT_END = re.compile(
    rf"""(?: \d:\d\d | \d{{12}} | T\d{{4}} | \d[-/. ]\d\d(?=[ ]) ) [\d.,]*  # the end of the time
    (?P<all>
        [ ]? (?: [A-Z]+[ ](?=[-+]) )?  # an offset outranks a name before it
        \[? (?P<name>{_ZONE.pattern}) \]?
        (?: [ \[] [\w/+-]+ \]? )?  # or after it, as in +0200 CEST and +02:00[Europe/Berlin]
    )$""",
    re.VERBOSE,
)
# Abbreviations with several meanings, such as CST, PST, IST and BST, need the step's zone.
_HOURS_AHEAD = {
    **{"UTC": 0, "GMT": 0, "UT": 0, "Z": 0},
    **{"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3},
    **{"HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
    **{"EST": -5, "EDT": -4, "MST": -7, "MDT": -6},
}
_ZONE_MARK = "<zone>"
_LITERAL_UTC = re.compile(r"(?:%.|[\W\d])(?:UTC|GMT|Z)\W*(?:$|%)")
_BELOW_MICROSECONDS = re.compile(r"(?:(?<=[.,:]\d{6})|(?<=\d{20}))\d+")


def times_of(values: Values) -> Times:
    """Returns each value as milliseconds since the epoch, or NO_TIME if it is not a time.

    A time that names no offset or zone is in UTC.
    """
    kinds = set(map(type, values))
    if kinds == {int}:
        with suppress(OverflowError):
            return _from_integers(np.fromiter(values, np.int64, len(values)))
    if kinds == {datetime} or (kinds == {str} and _are_iso_dates(values)):
        with suppress(ValueError, TypeError):  # not all ISO 8601, or not all with an offset
            moments = map(datetime.fromisoformat, values) if str in kinds else values
            since = map(floordiv, map(sub, moments, repeat(EPOCH)), repeat(_MILLISECOND))
            return np.maximum(np.fromiter(since, np.int64, len(values)), NO_TIME)
    if kinds == {str} or kinds == {bytes}:
        known = {text: _milliseconds(text) for text in set(values)}
        return np.fromiter(map(known.__getitem__, values), np.int64, len(values))
    return np.fromiter(map(_milliseconds, values), np.int64, len(values))


def _are_iso_dates(texts: Values) -> bool:
    """Tells whether all texts start like `2024-`. `fromisoformat` may misread any others."""
    try:
        return set(map(itemgetter(4), texts)) == {"-"}
    except IndexError:
        return False


def _from_integers(numbers: Times) -> Times:
    """Returns times since the epoch in milliseconds. Each number's size tells its unit."""
    if numbers.min() >= _YEAR_2001 and numbers.max() < _YEAR_2286:
        return numbers
    times: Times = np.select(
        [numbers < bound for bound in (_SECONDS_BELOW, _MILLIS_BELOW, _MICROS_BELOW)],
        [numbers.clip(0) * 1000, numbers, numbers // 1000],
        numbers // 1_000_000,
    )
    if (unlikely := (times < _YEAR_2001) | (times >= _YEAR_2286)).any():  # such as 20160627
        distinct, indexes = np.unique(numbers[unlikely], return_inverse=True)
        times[unlikely] = np.take(list(map(_milliseconds, distinct.tolist())), indexes)
    return times


def _milliseconds(value: Any, zone: tzinfo = UTC) -> int:
    """Returns one value as milliseconds since the epoch. A number's size tells its unit."""
    written = written_time(value, zone)
    if isinstance(written, datetime):
        moment = written if written.tzinfo else written.replace(tzinfo=zone)
        return max((moment - EPOCH) // _MILLISECOND, NO_TIME)
    if written is None or not 0 <= written < _NANOS_BELOW:
        return NO_TIME
    if written < _SECONDS_BELOW:
        return round(written * 1_000_000) // 1000
    if written < _MILLIS_BELOW:
        return int(written)
    return int(written) // (1000 if written < _MICROS_BELOW else 1_000_000)


def written_time(value: Any, zone: tzinfo = UTC) -> datetime | float | Decimal | None:
    """Returns the time or the number that a value spells, or None.

    A time that names no offset or zone is naive. `zone` only explains abbreviations such as CST.
    """
    try:
        if isinstance(value, str | bytes) and len(value) <= _MAX_TEXT_LENGTH:
            return _parse(string_of(value).strip(), zone)
        if type(value) is int:
            return _compact_time(str(value)) or value
        if type(value) is list and len(value) <= 7:  # Jackson's [year, month, ..., nanoseconds]
            return datetime(*value[:6], *(nanos // 1000 for nanos in value[6:]))
    except (ValueError, TypeError, OverflowError):
        return None
    if type(value) is date:
        return datetime(value.year, value.month, value.day)
    return value if isinstance(value, datetime) or type(value) in (float, Decimal) else None


def _parse(text: str, zone: tzinfo) -> datetime | float:
    """Reads a number, or a time in any spelling that needs no format string. Raises ValueError."""
    if text[4:5] == "-":
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if _NUMERIC.fullmatch(text):
        return _compact_time(text) or (int(text) if text.isdigit() else float(text))
    if access_log := _ACCESS_LOG.fullmatch(text):
        text = " ".join(access_log.groups())
    text = text.partition(" m=")[0]  # Go adds its monotonic clock
    if zones := _ZONES_AT_END.search(text):
        text = text[: zones.start("all")]
    if _HTTP_DATE.search(text):
        moment = parsedate_to_datetime(text)
    else:
        iso = text[:10].replace("/", "-").replace(".", "-") + text[10:].upper()
        moment = _compact_time(text) or datetime.fromisoformat(iso)
    return _in_named_zone(moment, zones["name"], zone) if zones else moment


def _compact_time(text: str) -> datetime | None:
    """Reads a date written as digits alone, with or without minutes, seconds and a fraction."""
    if found := _COMPACT.fullmatch(text):
        day, minute, second, millis, fraction = found.groups()
        with suppress(ValueError):
            return datetime.fromisoformat(
                f"{day}T{minute or '0000'}{second or '00'}.{millis or fraction or 0}"
            )
    return None


def _in_named_zone(moment: datetime, name: str, zone: tzinfo) -> datetime:
    """Puts a naive time in the zone that its text names. Raises ValueError if that is in doubt.

    The name is an offset, a region, an abbreviation that `zone` uses, or one with a single meaning.
    """
    if exact := _offset_or_region(name):
        return moment.replace(tzinfo=exact)
    for fold in (0, 1):  # the two passes of the hour that the clocks repeat
        if (local := moment.replace(tzinfo=zone, fold=fold)).tzname() == name.upper():
            return local
    if name.upper() not in _HOURS_AHEAD:
        raise ValueError("the zone is unknown or ambiguous")
    return moment.replace(tzinfo=timezone(timedelta(hours=_HOURS_AHEAD[name.upper()])))


@lru_cache(maxsize=256)
def _offset_or_region(name: str) -> tzinfo | None:
    """Returns the time zone for a name like `+02:00` or `Europe/Berlin`, or None for `CET`."""
    if offset := _OFFSET.fullmatch(name):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    return zone_named(name) if "/" in name else None


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError("there is no such time zone") from None


def time_reader(layout: str, zone: tzinfo) -> Callable[[Any], datetime]:
    """Returns the function with which the step `| time(...)` parses one value as a time.

    `layout` is a strptime format, `days` since 1970, or `auto` to recognize the spelling. An
    unusable layout raises ValueError here, and an unreadable value does so in the function.
    """

    def read_auto(value: Any) -> datetime:
        if (time := _milliseconds(value, zone)) == NO_TIME:
            raise ValueError("no time")
        return EPOCH + time * _MILLISECOND

    def read_days(value: Any) -> datetime:
        midnight = datetime(1970, 1, 1, tzinfo=zone) + timedelta(days=int(string_of(value)))
        return midnight.astimezone(UTC)

    return {"auto": read_auto, "days": read_days}.get(layout) or _LayoutReader(layout, zone).read


class _LayoutReader:
    """Parses times by a strptime format, the *layout*, and adds three things that strptime lacks.

    Those are zone names for %Z, more than six digits for %f, and a year where the layout has none.
    """

    def __init__(self, layout: str, zone: tzinfo) -> None:
        if not re.search("%[djc]", layout):
            raise ValueError("the layout has no day; write it with %Y, %m, %d, %H, %M and %S")
        self._zone = UTC if _LITERAL_UTC.search(layout) and "%Z" not in layout else zone
        self._has_year = bool(re.search("%[Yyc]", layout))
        self._layout = (layout if self._has_year else f"%Y {layout}").replace("%Z", _ZONE_MARK)
        self._latest = EPOCH + (wall_clock() + DAY) * _MILLISECOND
        try:
            datetime.strptime(EPOCH.strftime(self._layout), self._layout)
        except re.error:
            raise ValueError("the layout has a part twice") from None

    def read(self, value: Any) -> datetime:
        """Parses a time to UTC. A missing year is the latest that puts it at most a day ahead."""
        text = string_of(value).strip()
        if len(text) > len(self._layout) + _MAX_TEXT_LENGTH:
            raise ValueError("too long for a time")
        if self._has_year:
            return self._parse(text)
        for year in range(self._latest.year + 1, self._latest.year - 5, -1):
            with suppress(ValueError):  # 29 February
                if (moment := self._parse(f"{year} {text}")) <= self._latest:
                    return moment
        raise ValueError("no such time")

    def _parse(self, text: str) -> datetime:
        """Parses a text to a UTC time, taking it to be in the configured zone if it names none."""
        for candidate, name in self._candidates(text):
            try:
                moment = datetime.strptime(candidate, self._layout)
            except ValueError:
                continue
            if moment.tzinfo is None and name:
                moment = _in_named_zone(moment, name, self._zone)
            return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).astimezone(UTC)
        raise ValueError("the text does not fit the layout")

    def _candidates(self, text: str) -> Iterator[tuple[str, str | None]]:
        """Yields the forms of a text that strptime may take, each with the zone name taken out."""
        texts = [text, _BELOW_MICROSECONDS.sub("", text)] if "%f" in self._layout else [text]
        for each in texts:
            if _ZONE_MARK not in self._layout:
                yield each, None
                continue
            for word in reversed(list(_ZONE.finditer(each))):
                yield each[: word.start()] + _ZONE_MARK + each[word.end() :], word[0]
