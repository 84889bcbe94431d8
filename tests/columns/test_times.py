import pytest

from consumer.runtime import NO_TIME
from tests.support.records import batch_of, extractor_of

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
        ("Mon, 27 Jun 2016 06:00:00 CEST", NO_TIME),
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
