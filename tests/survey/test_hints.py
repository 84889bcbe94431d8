import base64
import gzip
from dataclasses import replace

import pytest

from consumer.survey.skip_log import SkipWatch
from tests.support.records import batch_of, extractor_of, hints

PRIVATE = "ann@example.org"


def advice(sketch, value, key=None, headers=None, **stream):
    """The advice for the reason that the record really is skipped under."""
    extractor = extractor_of({"it": sketch}, **stream)
    batch = batch_of([value] * 3, [key] * 3, [headers] * 3)
    [sentence] = hints(extractor, batch)
    assert PRIVATE not in sentence
    return sentence


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (b"\0\0\0\0\7\x1e" + PRIVATE.encode(), "look like Avro"),
        (b"\0\0\0\0\7\0\n\x0f" + PRIVATE.encode(), "look like Protobuf"),
        (f"[error] {PRIVATE} logged in".encode(), "`format: text`"),
        (b"\x28\xb5\x2f\xfd\0", "compressed"),
        (b"\x08\x96\x01", "no Schema Registry id"),
        (b'{"user": ', "cut short"),
        ({"name": PRIVATE, "age": 3, PRIVATE: 1}, "the fields of value are: name, age."),
        ({"payload": {"after": {"User": PRIVATE}}}, "did you mean value.payload.after.User?"),
        ([PRIVATE], "value[*]"),
        (None, "tombstones"),
    ],
)
def test_values(value, said):
    assert said in advice({"field": "value.user"}, value)


def test_a_delay_that_cannot_be_read_gets_the_hint_of_its_time_field():
    extractor = extractor_of({"it": {"type": "quantile", "field": "delay"}}, time="value.ts")
    said = hints(extractor, batch_of([b'{"ts": '] * 3))
    assert "The values are not valid json" in said[0]


def test_keys_and_headers():
    assert "no key" in advice({}, {})
    assert "`key_format: int64`" in advice({}, {}, key=bytes(8), key_format="int32")
    headers = [("trace", PRIVATE.encode())]
    assert "headers are: trace" in advice({"field": "header.id"}, {}, headers=headers)


def test_weights_conditions_and_addresses():
    value = {"a": PRIVATE}
    assert "weight value.a" in advice({"field": "topic", "weight": "value.a"}, value)
    assert "No record has value.b" in advice({"field": "topic", "where": {"value.b": 1}}, value)
    assert "`where` on value.a" in advice({"field": "topic", "where": {"value.a": 1}}, value)
    assert "IP address" in advice({"field": "value.a", "prefix": 24}, value)


JSON = b'{"user": "ann"}'


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (JSON + b"\n" + JSON, "set `split: lines`"),
        (gzip.compress(JSON, mtime=0), "write `value | gzip | .user`"),
        (base64.b64encode(gzip.compress(JSON, mtime=0)), "write `value | base64 | gzip | .user`"),
        (b"\0" + JSON, "write `value | bytes(1) | .user`"),
        (b"\x81\xa4user\xa3ann", "set `format: msgpack`"),
        (JSON.decode(), "write `value | json | .user`"),
        ({"user": {"string": PRIVATE}}, "write `value.user.string`"),
        ({"user": '"ann"'}, "write `value.user | json`"),
        ({"user": "192.0.2.1, 10.0.0.1"}, 'write `value.user | split(",") | [0] | address`'),
    ],
)
def test_a_hint_gives_the_line_to_write(value, said):
    assert said in advice({"field": "value.user"}, value)


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ((42).to_bytes(8), "set `key_format: int64`"),
        (b"\0\0\0\0\1\4bo", "set `key_format: avro`, and add a `schema_registry`"),
        (b"\0\0\0\0\1" + JSON, "set `key_format: json`"),
        (b"ann" + (1_700_000_000_000).to_bytes(8), "write `key | bytes(0, -8)`"),
        (b"\3\0" + bytes(16) + b"\6ann", "as `key_schema`, and write `key | bytes(18)`"),
        (b"\3\0" + b"\xee" * 16 + b"\1\n\3ann", "write `key | bytes(19)`"),
        (b"\xff\xfe\xfd", "set `key_format: hex`"),
    ],
)
def test_binary_keys_under_the_default_format(key, said):
    assert said in advice({}, {}, key=key)


@pytest.mark.parametrize(
    ("sketch", "said"),
    [
        ({"field": "value.log.level"}, 'did you mean value["log.level"]?'),
        ({"field": "value.text | json | .b"}, "the fields of value.text | json are: a."),
        ({"field": "value.peer | json"}, "The step `json` cannot take the values of value.peer."),
        ({"field": "value.peer", "prefix": 8}, "write `value.peer | address`"),
        ({"field": "topic", "weight": "value.sum"}, "write `value.sum | base64 | decimal(2)`"),
        ({"field": "topic", "where": {"header.n": {"gt": 1}}}, "write `header.n | int`"),
        ({"field": "topic", "where": {"header.n": {"ne": 1}}}, "write `header.n | int`"),
        ({"field": "topic", "by": ["value.per"]}, "__none__ for the label per. No record has"),
    ],
)
def test_fields_that_need_a_step_or_another_name(sketch, said):
    value = {"log.level": "a", "text": '{"a": 1}', "peer": "192.0.2.1:80", "sum": "AYag"}
    assert said in advice(sketch, value, headers=[("n", b"\0\0\0\2")])


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("Jul  1 12:00:00", 'set `time: value.t | time("%b %d %H:%M:%S")`'),
        ("2026070112", 'set `time: value.t | time("%Y%m%d%H")`'),
        (20635, 'set `time: value.t | time("days")`'),
    ],
)
def test_times_in_another_layout(written, said):
    extractor = extractor_of({"it": {"field": "topic"}}, time="value.t")
    [hint] = hints(extractor, batch_of([{"t": written}]), untimed=1)
    assert said in hint


def test_the_step_that_failed_is_not_offered_as_the_remedy():
    assert "write" not in advice({"field": "value.n | decimal"}, {"n": {"scale": 2, "value": "?"}})


def numbers(values):
    extractor = extractor_of({"it": {"type": "quantile", "field": "value.n"}})
    batch = batch_of([{"n": value} for value in values])
    extracted = extractor.extract(batch)
    skips = {str(reason): count for (_, reason), count in extracted.skips.items()}
    return extracted.rows["it"].keys.tolist(), skips, hints(extractor, batch)


@pytest.mark.parametrize(
    ("odd", "said"),
    [
        ({"long": 7}, "write `value.n.long`"),
        ("7, 8", 'write `value.n | split(",") | [*]`'),
        ([7, 8], "write `value.n[*]`"),
        ("1.5s", "holds durations with a unit; write `value.n | duration`"),
        ("NaN", "is no finite number"),
        ("None", "is no finite number"),
        (True, "is no finite number"),
    ],
)
def test_one_value_that_is_no_number_has_its_own_reason_and_a_hint(odd, said):
    _, skips, [hint] = numbers([1] * 200 + [odd, None, "-", ""])
    assert skips == {"bad_number": 1, "missing": 3}
    assert said in hint


@pytest.mark.parametrize("usual", [1, "1"])
@pytest.mark.parametrize(
    ("written", "number"),
    [
        ({"$numberLong": "5000000000"}, 5e9),
        ({"$numberDecimal": "0.25"}, 0.25),
        ("3.000, 0.500", 3.5),
        ("3.000, - : 0.250", 3.25),
    ],
)
def test_numbers_of_mongodb_and_the_tries_of_nginx_are_read(usual, written, number):
    assert numbers([usual, written]) == ([1, number], {}, [])


def test_local_times_are_noticed_though_nothing_is_skipped():
    extractor = extractor_of({"it": {"field": "topic"}}, time="value")
    stamps = [1_467_000_001_000]
    [hint] = hints(extractor, batch_of(["2016-06-27 00:00:00"], timestamps=stamps))
    assert "lies -4 h from Kafka's timestamps" in hint
    for fine in ("2016-06-27 04:00:00", "2016-06-27T00:00:00Z"):
        assert hints(extractor, batch_of([fine], timestamps=stamps)) == []


def test_healthy_traffic_gets_no_hint():
    sketches = {
        "keys": {},
        "rare": {"field": "value.user", "where": {"value.status": 500}},
        "optional": {"field": "value.user", "by": ["value.coupon"]},
    }
    usual = {"user": "Köln, 1.2", "status": 200}
    values = (
        [usual] * 10 + [None] * 6 + [{"status": 200}, b"{", usual | {"status": 500, "coupon": 1}]
    )
    keys = [b"12345678", "jörg".encode(), b'{"id": 1}', b"\xf6", None]
    batch = batch_of(values + [usual] * 31, keys * 10)
    assert hints(extractor_of(sketches), batch) == []
    rare = extractor_of({"it": {"field": "value.u"}}, format="text", pattern="(?P<u>root)")
    assert hints(rare, batch_of([b"root"] + [b"other"] * 99)) == []


def test_a_hint_is_about_the_skipped_records_and_names_their_topic():
    batch = batch_of([{"user": "a"}] * 7 + [b"\x81\xa1a\1"] * 3)
    batch = replace(batch, topics=["web"] * 7 + ["app"] * 3)
    [hint] = hints(extractor_of({"it": {"field": "value.user"}}, topics=["web", "app"]), batch)
    assert "3 of 10 records as malformed, such as those of topic app." in hint
    assert "`format: msgpack`" in hint
    batch = batch_of([{"user": "a"}] * 3 + [{"data": {"user": "a"}}] * 7)
    [hint] = hints(extractor_of({"it": {"field": "value.user"}}), batch)
    assert "None of those has value.user; did you mean value.data.user?" in hint


def test_records_that_were_not_looked_into_do_not_count_towards_never(caplog):
    extractor = extractor_of({"it": {"field": "value.u"}}, format="text", pattern="(?P<u>root)")
    watch, batch = SkipWatch(extractor), batch_of([b"other"] * 3)
    old = batch_of([b"root"] * 600)
    watch.note(old, extractor.extract(old, {"it": range(1)}))
    watch.note(batch, extractor.extract(batch))
    watch.review()
    assert not caplog.text


def test_the_service_speaks_once_and_waits_before_it_says_never(caplog):
    extractor = extractor_of({"it": {"field": "value.u"}}, format="text", pattern="(?P<u>root)")
    watch, batch, said = SkipWatch(extractor), batch_of([b"other"] * 60), []
    for _ in range(3):
        watch.note(batch, extractor.extract(batch))
        watch.review()
        said.append(caplog.text.count("is not found in any value"))
    assert said == [0, 1, 1]


def test_csv_that_is_split_by_hand_gets_the_format():
    extractor = extractor_of({"it": {"field": 'value | split(",") | [1]'}}, format="text")
    assert hints(extractor, batch_of([b"1,ann"])) == []
    [hint] = hints(extractor, batch_of([b'1,"ann, bo"']))
    assert "set `format: csv`" in hint
