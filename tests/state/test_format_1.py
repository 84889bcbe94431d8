"""State of format 1 that the golden files do not have."""

from contextlib import closing

import pytest

from consumer.config.load import load_text
from consumer.state import store as entries
from consumer.state import v1
from consumer.state.checkpoint import CheckpointIndex, PartKey, StreamCheckpoint
from consumer.state.identity import plan_on_state
from consumer.state.sqlite import FILE_NAME, Database, create
from consumer.windows.plan import plan_streams
from tests.support.memory_kafka.service import Deployment
from tests.support.service import records
from tests.support.workbench import MINUTE, NOON, Workbench

STREAMS = {"s": {"topics": ["t"], "windows": ["1h"], "sketches": {"x": {"type": "frequency"}}}}


@pytest.fixture
def single(memory, tmp_path, monkeypatch):
    """Its topic has 1,000 records."""
    monkeypatch.setattr("secrets.randbits", lambda _: 7)
    create(tmp_path / FILE_NAME)
    memory.produce(memory.create_topic(name="t"), records(1000, timestamp=NOON - MINUTE))
    made = Deployment(memory, tmp_path)
    yield made
    made.stop()


@pytest.fixture
def store(memory, tmp_path, monkeypatch):
    """Writes what release 0.2.0 would have, after counting some records."""

    def write(offset, counted, sketch_is_fed=True):
        bench = Workbench(**STREAMS["s"])
        bench.read(["k"] * counted, NOON - MINUTE)
        parts, stream = bench.checkpoint(seal=True).parts, bench.plan.id
        since = {bench.plan.sketches[0].id if sketch_is_fed else "another": 0}
        position = {"cluster_id": memory.id, "topic_id": memory.topic_id("t"), "offset": offset}
        feed = {"progress": NOON, "newest": NOON - MINUTE if counted else 0, "since": since}
        cursor = {"partition": ["t", 0], "position": position, "feeds": {stream: feed}}
        mark = {"watermark": NOON, "whole_until": NOON, "topics": {"t": 1}}
        with monkeypatch.context() as patch, closing(Database(tmp_path / FILE_NAME)) as database:
            patch.setattr(entries, "FORMAT_VERSION", 1)
            stored = [entries.entry("part", *p.key, body=(p.kind, p.data)) for p in parts]
            stored += [
                entries.entry("cursor", "t", 0, body=cursor),
                entries.entry("mark", stream, "", body=mark),
            ]
            database.write(stored)

    return write


@pytest.mark.parametrize(("counted", "shown"), [(0, (1000,)), (1000, (1000, "unknown"))])
def test_a_stored_offset_of_minus_1001_counts_nothing_twice(single, store, counted, shown):
    store(-1001, counted)
    assert single.start(STREAMS).shows() == shown


def test_panes_that_no_cursor_vouches_for_are_not_counted_twice(single, store):
    store(1000, 1000, sketch_is_fed=False)
    assert single.start(STREAMS).shows() == (1000,)


def test_naming_the_message_at_the_upgrade_keeps_the_state(tmp_path):
    (tmp_path / "a.proto").write_text('syntax = "proto3"; message A { string id = 1; }')

    def config(more):
        stream = f"{{topics: [t], format: protobuf, schema: {{path: {tmp_path}/a.proto, {more}}}}}"
        return load_text(f"streams: {{s: {stream}}}", needs_kafka=False)

    [before], index = plan_streams(config(""), 7), CheckpointIndex()
    index.streams[before.id] = StreamCheckpoint(NOON, {"t": 1})
    index.sizes |= {PartKey(*ring, NOON, "writer", 0): 1 for ring in before.rings}
    v1.upgrade(index, config("message: A"), 7, NOON)
    [after] = plan_on_state(config("message: A"), 7, index, NOON)
    assert after.sketches[0].id == before.sketches[0].id
    assert after.spec.schema.message == "A"


@pytest.mark.parametrize(
    "edited",
    [
        {"s": STREAMS["s"] | {"topics": ["t", "u"]}},
        {"s": STREAMS["s"] | {"windows": ["1h", "day"]}},
        {"renamed": STREAMS["s"]},
    ],
    ids=["topic", "window", "name"],
)
def test_an_edit_at_the_upgrade_can_be_taken_back(memory, single, store, edited):
    store(1000, 1000)
    memory.create_topic(name="u")
    assert single.start(edited).shows("1h") == (1000,)
    memory.delete_records("t", 1000)
    assert single.edit(STREAMS).shows("1h") == (1000,)


def test_turning_redact_on_at_the_upgrade_deletes_the_clear_keys(single, store, tmp_path):
    store(1000, 1000)
    redacted = {"s": STREAMS["s"] | {"sketches": {"x": {"type": "frequency", "redact": True}}}}
    single.start(redacted, secret="a secret of some length").stop()
    with closing(Database(tmp_path / FILE_NAME)) as database:
        index = database.read().index
        stored = [index.sketches[id] for id in {key.sketch for key in index.sizes}]
        assert [each.clear_paths for each in stored if each.name] == [(), ()]  # it and its trail


def test_an_edit_that_was_taken_back_at_the_upgrade_can_be_made_again(memory, single, store):
    store(1000, 1000)
    memory.delete_records("t", 1000)
    renamed = {"renamed": STREAMS["s"]}
    single.start(renamed)
    memory.produce("t", records(5))
    assert single.run(3).edit(STREAMS).edit(renamed).shows("1h") == (1005,)
