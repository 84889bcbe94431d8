import struct
import time

import msgspec
import pytest

from consumer.runtime import NO_TIME
from tests.support.records import batch_of, extractor_of, take

INSTANT = 1_467_000_000_123
WHOLE_SECOND = INSTANT - 123


def times(values, time="value.t", **more):
    batch = batch_of(values, timestamps=[7] * len(values))
    return extractor_of({"it": {}}, time=time, **more).extract(batch).times.tolist()


@pytest.mark.parametrize("neighbours", [[], [{"t": 1}], [{"t": "2020-01-01T00:00:00Z"}], [{}]])
@pytest.mark.parametrize(
    ("written", "instant"),
    [
        (1_467_000_000, WHOLE_SECOND),
        (1_467_000_000.123, INSTANT),
        (INSTANT, INSTANT),
        (INSTANT * 1000 + 999, INSTANT),
        (INSTANT * 10**6, INSTANT),
        (str(INSTANT * 10**6), INSTANT),
        ("1467000000.123", INSTANT),
        ("2016-06-27T04:00:00.123Z", INSTANT),
        ("2016-06-27t04:00:00.123456789z", INSTANT),
        ("2016-06-27T06:00:00.123+02:00", INSTANT),
        ("2016-06-27T06:00:00.123+02:00[Europe/Berlin]", INSTANT),
        ("2016-06-27 04:00:00,123", INSTANT),
        (" 2016/06/27 04:00:00 UTC ", WHOLE_SECOND),
        ("27/Jun/2016:06:00:00 +0200", WHOLE_SECOND),
        ("Mon, 27 Jun 2016 04:00:00 GMT", WHOLE_SECOND),
        ("2016-06-27 06:00:00.123 +0200 CEST m=+0.000012", INSTANT),
        ("2016-06-27 01:00:00 -0300 -03", WHOLE_SECOND),
        ("2016-06-27 04:00:00 +0000 UTC", WHOLE_SECOND),
        ([2016, 6, 27, 4, 0, 0, 123_000_000], INSTANT),
        ([2016, 13, 27], NO_TIME),
        ("Mon, 27 Jun 2016 06:00:00 CEST", WHOLE_SECOND),
        ("Mon, 27 Jun 2016 12:00:00 CST", NO_TIME),
        ("2016-06-27 06:00:00 Mars/Olympus", NO_TIME),
        ("2016-06-27 04:00:00 PM", NO_TIME),
        ("2016-06-27 06:00:00 UTC +0200", WHOLE_SECOND),
        ("2016-06-27 04 UTC", WHOLE_SECOND),
        ("2016-06-27 JST", WHOLE_SECOND - 13 * 3_600_000),
        ("20160627040000", WHOLE_SECOND),
        (20160627040000, WHOLE_SECOND),
        (201606270400, WHOLE_SECOND),
        (20160627, WHOLE_SECOND - 4 * 3_600_000),
        (20160627040000123, INSTANT),
        ("20160627040000.123Z", INSTANT),
        ("20160627120000+0800", WHOLE_SECOND),
        (2016062704, 2_016_062_704_000),
        (2016062704001, 2_016_062_704_001),
        ("06/07/2016 04:00:00", NO_TIME),
        ("0001-01-01T00:00:00+14:00", NO_TIME),
        *(
            (absurd, NO_TIME)
            for absurd in (-5, -(2**63), 10**30, 1e308, float("nan"), True, "", {})
        ),
    ],
)
def test_spellings(written, instant, neighbours):
    assert times([{"t": written}, *neighbours])[0] == instant


def test_an_unreadable_record_keeps_its_kafka_timestamp():
    assert times([None, b"{bad", {}, {"t": INSTANT}]) == [7, 7, NO_TIME, INSTANT]


def test_record_and_arrival_time():
    assert times([{}], time="record") == [7]
    assert times([{}], time="arrival") == [NO_TIME]


def test_a_time_in_a_line_of_text():
    line = b"198.51.100.7 - - [27/Jun/2016:04:00:00 +0000] GET"
    assert times([line], format="text", pattern=r"\[(?P<t>[^]]+)\]") == [WHOLE_SECOND]


@pytest.fixture(params=["UTC0", "CET-1CEST"])
def any_machine_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


NAMED = "%Y-%m-%d %H:%M %Z"


@pytest.mark.parametrize(
    ("layout", "zone", "written"),
    [
        ("auto", "Asia/Tokyo", "2016-06-27 04:00:00 UTC"),
        ("auto", "Asia/Tokyo", "2016-06-27 04:00:00utc"),
        ("auto", "Asia/Tokyo", "2016-06-27T04:00:00[UTC]"),
        ("auto", "Asia/Tokyo", "2016-06-27T06:00:00[Europe/Berlin]"),
        ("auto", "Asia/Tokyo", "2016-06-27 06:00:00 GMT+2"),
        ("auto", "Asia/Tokyo", "Mon, 27 Jun 2016 04:00:00 GMT"),
        ("auto", "Asia/Tokyo", "Mon, 27 Jun 2016 04:00:00 -0000"),
        ("auto", "Asia/Tokyo", "[27/Jun/2016:06:00:00 +0200]"),
        ("auto", "Asia/Tokyo", "20160627130000"),
        ("auto", "Asia/Shanghai", "2016-06-27 12:00:00 CST"),
        ("%Y-%m-%d %H:%M GMT", "Asia/Tokyo", "2016-06-27 04:00 GMT"),
        ("%Y-%m-%dT%H:%MZ", "Asia/Tokyo", "2016-06-27T04:00Z"),
        ("%Y-%m-%d %H:%M GMT%z", "Asia/Tokyo", "2016-06-27 06:00 GMT+0200"),
        ("%Y-%m-%d %H:%M %z %Z", "UTC", "2016-06-27 09:30 +0530 IST"),
        ("%a %b %d %H:%M %Z %Y", "America/Chicago", "Sun Jun 26 23:00 CDT 2016"),
        (NAMED, "Asia/Tokyo", "2016-06-27 04:00 UTC"),
        (NAMED, "UTC", "2016-06-27 06:00 CEST"),
        (NAMED, "UTC", "2016-06-27 01:00 -03"),
        (NAMED, "UTC", "2016-06-27 09:30 GMT+05:30"),
        (NAMED, "UTC", "2016-06-27 00:00 America/New_York"),
        ("%d.%m.%Y %H:%M:%S.%f", "UTC", "27.06.2016 04:00:00.000000999"),
        ("%d.%m.%Y %H:%M:%S,%f %Z", "UTC", "27.06.2016 06:00:00,0000009 CEST"),
        ("%Y%m%d%H%M%S%f", "UTC", "20160627040000000000999"),
    ],
)
def test_the_step_takes_a_time_at_its_word(any_machine_zone, layout, zone, written):
    assert take(f'value | time("{layout}", "{zone}")', [written]).keys == ["2016-06-27T04:00:00Z"]


def test_a_zone_name_tells_the_two_passes_of_an_hour_apart():
    written = ["2016-11-06 01:30 CDT", "2016-11-06 01:30 CST"]
    taken = take(f'value | time("{NAMED}", "America/Chicago")', written)
    assert taken.keys == ["2016-11-06T06:30:00Z", "2016-11-06T07:30:00Z"]


@pytest.mark.parametrize(
    "name", ["IST", "CST", "XYZ", "Mars/Olympus", "+99", "", pytest.param("a " * 10**5, id="long")]
)
def test_a_zone_name_in_doubt_is_refused(name):
    taken = take(f'value | time("{NAMED}", "Europe/Berlin")', [f"2016-06-27 04:00 {name}"])
    assert taken.skips == {"bad_step": 1}


def test_the_event_time_of_fluentd():
    stamp = msgspec.msgpack.Ext(0, struct.pack(">II", WHOLE_SECOND // 1000, 123_456_789))
    entry, record = map(msgspec.msgpack.encode, ([stamp, {"a": 1}], {"t": stamp}))
    assert times([entry], time="value[0]", format="msgpack") == [INSTANT]
    assert times([record], format="msgpack") == [INSTANT]
