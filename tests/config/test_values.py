import hashlib
from pathlib import Path

import pytest

from consumer.config.load import load_file, load_text, parse_listen
from consumer.config.specs import CalendarWindow, Condition, LocalSchema, SlidingWindow
from consumer.fields import FieldPath
from consumer.runtime import UsageError
from consumer.types.cardinality import Cardinality
from consumer.types.frequency import Frequency
from tests.support.config import STREAMS, refusal, sketch_of, stream_of


def test_a_stream_without_sketches_gets_hot_and_distinct_keys_by_topic():
    keys, distinct = stream_of("windows: 1m").sketches
    assert (keys.name, keys.aggregator) == ("keys", Frequency())
    assert (distinct.name, distinct.aggregator) == ("distinct_keys", Cardinality(0.02))
    for sketch in (keys, distinct):
        assert sketch.selection.key == FieldPath("key")
        assert sketch.selection.by == (("topic", FieldPath("topic")),)
        assert sketch.windows == (SlidingWindow("1m", 60_000),)


def test_watched_keys_are_the_texts_as_written():
    texts = ["NO", "010", "1.10", "on", "1:30", "null", "~", "2026-13-01", "1e3", "0x1F", "="]
    assert sketch_of(f"watch: [{', '.join(texts)}, '']").aggregator.watch == tuple(
        sorted([*texts, ""])
    )


@pytest.mark.parametrize("text", ["7e-3", "0.007", ".007", "'0.007'", "0.7%", "0.7 %", "7E-03"])
def test_spellings_of_a_share(text):
    assert sketch_of(f"epsilon: {text}").aggregator.epsilon == 0.007


@pytest.mark.parametrize("text", ["1e6", "1_000_000", "1000000.0", "01000000"])
def test_spellings_of_a_whole_number(text):
    assert sketch_of(f"capacity: {text}", "membership").aggregator.capacity == 1_000_000


@pytest.mark.parametrize("text", ["90m", "1h30m", "1.5h", "5400s", "5400000ms"])
def test_a_window_keeps_its_name_as_written(text):
    assert sketch_of(f"windows: {text}").windows == (SlidingWindow(text, 5_400_000),)


def test_a_sketch_takes_the_time_zone_of_its_stream():
    stream = stream_of("sketches: {k: {type: cardinality, windows: day}}, timezone: Asia/Tokyo")
    assert stream.sketches[0].windows == (CalendarWindow("day", "Asia/Tokyo"),)


def test_one_value_stands_for_a_list():
    assert sketch_of("watch: a, by: topic, windows: 1m, field: key") == sketch_of(
        "watch: [a], by: [topic], windows: [1m], field: [key]"
    )


def test_order_and_spelling_do_not_change_a_spec():
    one = sketch_of("where: {value.a: [y, x], size: {lt: 9, gt: 1}}, by: [value.b, topic]")
    other = sketch_of(
        "by: {topic: topic, b: 'value[\"b\"]'}, "
        "where: {size: {gt: 1.0, lt: 9}, value.a: {in: [x, y]}}"
    )
    assert repr(one) == repr(other)
    assert stream_of("topics: [a, b, a]") == stream_of("topics: [b, a]")


@pytest.mark.parametrize(
    ("test", "operator", "operand"),
    [
        ("NO", "in", ("NO",)),
        ("True", "in", ("True", "true")),
        ("'1.10'", "in", ("1.10",)),
        ("{eq: a}", "in", ("a",)),
        ("{ne: a}", "not_in", ("a",)),
        ("{not_in: [b, a]}", "not_in", ("a", "b")),
        ("{gt: 0}", "gt", 0),
        ("{lte: -1e3}", "lte", -1000),
        ("{matches: '^/api$'}", "matches", "^/api$"),
        ("{exists: false}", "exists", False),
    ],
)
def test_where(test, operator, operand):
    condition = Condition(FieldPath("value", ("a",)), operator, operand)
    assert sketch_of(f"where: {{value.a: {test}}}").selection.where == (condition,)


def test_only_bare_numbers_in_where_are_numbers():
    (condition,) = sketch_of("where: {value.a: {in: [200.0, '3', 010, x]}}").selection.where
    assert (condition.operand, condition.numbers) == (("010", "200.0", "3", "x"), ("200.0",))


def test_groups_widen_only_the_default_error():
    assert sketch_of("", "cardinality").aggregator.error == 0.01
    assert sketch_of("by: topic", "cardinality").aggregator.error == 0.02
    assert sketch_of("by: topic, error: 0.01", "cardinality").aggregator.error == 0.01


def test_own_settings_win_over_merged_ones():
    text = """
    x-base: &base {type: frequency, top: 3, min_count: 7}
    streams: {s: {sketches: {k: {top: 4, <<: *base}}}}
    """
    measure = load_text(text, needs_kafka=False).streams[0].sketches[0].aggregator
    assert measure == Frequency(top=4, min_count=7)


def test_paths_start_at_the_folder_of_the_file_but_the_default_state_does_not(tmp_path):
    for name in ("ca.pem", "o.proto"):
        (tmp_path / name).touch()
    path = tmp_path / "c.yaml"
    path.write_text("""
    kafka: {bootstrap.servers: localhost, ssl.ca.location: ca.pem}
    streams: {s: {topics: t, format: protobuf, schema: {path: o.proto, message: shop.Order}}}
    """)
    config = load_file(path)
    assert config.kafka["ssl.ca.location"] == str(tmp_path / "ca.pem")
    assert config.streams[0].schema == LocalSchema(tmp_path / "o.proto", "shop.Order")
    assert config.state.path == Path("state")
    path.write_text(path.read_text() + "state: {path: kept}")
    assert load_file(path).state.path == tmp_path / "kept"


def test_the_key_that_a_secret_gives_never_changes():
    key = hashlib.scrypt(b"example", salt=b"sketchwatch secret", n=8192, r=8, p=1, dklen=32)
    assert load_text(f"secret: example\n{STREAMS}", needs_kafka=False).secret == key


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("localhost:80", ("localhost", 80)),
        (":9797", ("0.0.0.0", 9797)),
        ("9797", ("127.0.0.1", 9797)),
        ("[::1]:0", ("::1", 0)),
        ("[::]:9797", ("::", 9797)),
    ],
)
def test_listen(text, address):
    assert parse_listen(text) == address


@pytest.mark.parametrize("text", ["", "localhost", "::1:80", "[x]:80", "a:65536", "http://a:80"])
def test_a_bad_listen_address_names_the_flag(text):
    assert refusal(parse_listen, text).startswith(f'--listen: found "{text}", expected HOST:PORT')


def test_a_when_with_nothing_after_it_is_refused():
    with pytest.raises(UsageError, match="a field and its test"):
        sketch_of("when: ", "ratio")
