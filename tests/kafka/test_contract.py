"""The Kafka interface, on a real broker and in memory, so that the two cannot drift apart."""

import time
import uuid
from contextlib import closing, suppress

import pytest

from consumer.kafka.interface import Record, same_id
from consumer.runtime import UnavailableError
from consumer.state.checkpoint import Partition, Position
from tests.support.clusters import client_of, cluster_of
from tests.support.memory_kafka import MemoryCluster
from tests.support.rig.waiting import wait_for

COMPACTED = {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0.01}


def patiently(request):
    """A real broker may need a moment, as the service knows too."""

    def attempt():
        with suppress(UnavailableError):
            return [request()]

    return wait_for(attempt)[0]


def at(offset, epoch=None):
    return Position("", "", offset, epoch)


def read(client, partition, position=None):
    """The offsets and keys up to the end, and that end; or else where the log diverged."""
    with closing(client.consumer(for_state=True)) as consumer:
        consumer.seek({partition: position or at(0)})
        found = []

        def outcome():
            fetched = consumer.poll(0.05)
            found.extend((message.offset(), message.key()) for message in fetched.records.messages)
            if fetched.out_of_range:
                return "out of range", fetched.out_of_range[partition]
            return fetched.ends and (found, fetched.ends[partition])

        return wait_for(outcome, interval=0)


def begun(client, topic, *keys, id=None):
    producer = patiently(lambda: client.producer(topic, id or uuid.uuid4().hex, 10_000))
    producer.begin()
    producer.send(Record(key, b"", {"name": "text"}) for key in keys)
    return producer


@pytest.fixture
def client(cluster):
    return client_of(cluster)


@pytest.fixture
def partition(cluster):
    return Partition(cluster.create_topic(), 0)


class Listener:
    def __init__(self):
        self.revoked = set()

    def on_revoke(self, partitions):
        self.revoked.update(partitions)

    def on_lost(self):
        raise AssertionError("no member is put out here")


def test_topics_are_listed_and_described(cluster, client):
    topic = cluster.create_topic(3, {"cleanup.policy": "compact"})
    assert topic in client.admin.list_topics().names
    found, denied = client.admin.describe_topics([topic, "absent"])
    assert (list(found), found[topic].partitions, denied) == ([topic], 3, set())
    assert None not in found[topic].leaders
    assert client.admin.topic_settings(topic)["cleanup.policy"] == "compact"


def test_a_topic_made_again_has_another_id(cluster, client, partition):
    def topic_id():
        return client.admin.describe_topics([partition.topic]).found[partition.topic].id

    before = topic_id()
    cluster.delete_topic(partition.topic)
    cluster.create_topic(name=partition.topic)
    assert not same_id(before, topic_id())


def test_a_topic_is_created_once(cluster, client):
    name = f"made-{uuid.uuid4().hex[:8]}"
    cluster.created_topics.add(name)
    client.admin.create_topic(name, {"retention.ms": "5000000"})
    assert patiently(lambda: client.admin.topic_settings(name))["retention.ms"] == "5000000"
    with pytest.raises(UnavailableError):
        client.admin.create_topic(name, {})


def test_offsets_are_looked_up_and_what_has_no_answer_is_left_out(cluster, client):
    topic = cluster.create_topic(config={"retention.ms": -1})
    partition, absent, admin = Partition(topic, 0), Partition(topic, 7), client.admin
    cluster.produce(topic, [{"key": "k", "timestamp": stamp} for stamp in (100, 200, 400, 300)])
    cluster.delete_records(topic, before=1)
    assert admin.start_offsets([partition]) == {partition: 1}
    assert admin.end_offsets([partition]) == {partition: 4}
    assert admin.offsets_at({partition: 250}) == {partition: (2, 400)}
    assert admin.offsets_at({partition: 401}) == {partition: None}
    assert absent not in admin.end_offsets([absent])


def test_a_position_outside_the_log_is_reported(cluster, client, partition):
    cluster.produce(partition.topic, [{"key": "k"}] * 3)
    cluster.delete_records(partition.topic, before=2)
    assert read(client, partition, at(2)) == ([(2, b"k")], 3)
    assert read(client, partition, at(1)) == ("out of range", None)
    assert read(client, partition, at(9)) == ("out of range", None)


def test_nothing_is_reported_of_a_partition_that_was_given_up(cluster, client, partition):
    other = Partition(cluster.create_topic(), 0)
    cluster.produce(partition.topic, [{"key": "k"}])
    with closing(client.consumer()) as consumer:
        consumer.seek({partition: at(9)})
        # A second client takes longer to be told so, and the first has its error queued by then.
        assert read(client, partition, at(9)) == ("out of range", None)
        consumer.seek({other: at(0)})
        polls = []
        wait_for(lambda: polls.append(consumer.poll(0.05)) or polls[-1].ends, interval=0)
    assert [fetched.out_of_range for fetched in polls if fetched.out_of_range] == []


@pytest.mark.parametrize("is_closed", [False, True])
def test_an_error_does_not_reach_a_later_assignment(cluster, client, partition, is_closed):
    cluster.produce(partition.topic, [{"key": "k"}])
    with closing(client.consumer()) as consumer:
        consumer.seek({partition: at(0)})
        wait_for(lambda: consumer.poll(0.05).ends, interval=0)  # now its client is worth keeping
        consumer.seek({partition: at(9)})
        if not isinstance(cluster, MemoryCluster):
            time.sleep(1.5)  # only a poll could tell that the error is queued, and would take it
        if is_closed:
            consumer.close()
        consumer.seek({partition: at(0)})
        polls = []
        wait_for(lambda: polls.append(consumer.poll(0.05)) or polls[-1].ends, interval=0)
        assert not any(fetched.out_of_range for fetched in polls)
        assert sum(len(fetched.records) for fetched in polls) == 1
        consumer.seek({partition: at(9)})
        wait_for(lambda: consumer.poll(0.05).out_of_range, interval=0)


def test_a_log_that_never_had_the_epoch_diverges_at_the_position(cluster, client, partition):
    cluster.produce(partition.topic, [{"key": "k"}] * 5)
    assert read(client, partition, at(3, epoch=7)) == ("out of range", 3)


@pytest.mark.parametrize("is_closed", [False, True])
def test_the_epoch_is_checked_at_a_later_assignment_too(cluster, client, partition, is_closed):
    cluster.produce(partition.topic, [{"key": "k"}] * 5)
    with closing(client.consumer()) as consumer:
        consumer.seek({partition: at(0)})
        wait_for(lambda: consumer.poll(0.05).ends, interval=0)
        if is_closed:
            consumer.close()
        consumer.seek({partition: at(3, epoch=7)})
        assert wait_for(lambda: consumer.poll(0.05).out_of_range, interval=0) == {partition: 3}
        assert consumer.positions[partition].offset == 3


def test_only_committed_records_are_read_and_markers_take_offsets(client, partition):
    begun(client, partition.topic, b"kept").commit()
    wait_for(lambda: client.admin.end_offsets([partition]) == {partition: 2})
    id = uuid.uuid4().hex
    fenced = begun(client, partition.topic, b"gone", id=id)
    assert client.admin.end_offsets([partition]) == {partition: 3}
    assert client.admin.end_offsets([partition], committed=True) == {partition: 2}
    assert read(client, partition) == ([(0, b"kept")], 2)

    begun(client, partition.topic, b"later", id=id).commit()
    with pytest.raises(UnavailableError):
        fenced.commit()
    wait_for(lambda: read(client, partition) == ([(0, b"kept"), (4, b"later")], 6))


def test_compaction_keeps_the_newest_record_of_a_key_at_its_offset(cluster, client):
    partition = Partition(cluster.create_topic(config=COMPACTED), 0)
    cluster.produce(partition.topic, [{"key": key, "value": "v"} for key in "aab"])

    def compacted():
        cluster.produce(partition.topic, [{"key": uuid.uuid4().hex, "value": "v"}])
        if isinstance(cluster, MemoryCluster):
            cluster.clean(partition.topic)
        return read(client, partition)[0][:2] == [(1, b"a"), (2, b"b")]

    wait_for(compacted, interval=0.3)
    assert client.admin.start_offsets([partition]) == {partition: 0}


def test_a_partition_moves_only_after_its_owner_has_let_go(cluster, client):
    topic = cluster.create_topic(2)
    listener = Listener()
    with closing(client.group_member()) as first, closing(client.group_member()) as second:
        wait_for(lambda: len(first.poll([topic], listener) or ()) == 2)

        def shares():
            taken = second.poll([topic], Listener()) or set()
            assert taken <= listener.revoked
            return first.poll([topic], listener) and taken

        assert wait_for(shares) == listener.revoked


def test_only_a_present_member_can_commit_offsets(cluster, client, partition):
    member = client.group_member()
    with pytest.raises(UnavailableError):
        member.group_metadata()
    wait_for(lambda: member.poll([partition.topic], Listener()))
    metadata = member.group_metadata()
    producer = begun(client, partition.topic, b"k")
    producer.send_offsets({partition: 5}, metadata)
    producer.commit()
    wait_for(lambda: cluster.committed(client.group_id, partition.topic, 1) == [5])

    member.close()
    with pytest.raises(UnavailableError):
        begun(client, partition.topic, b"k").send_offsets({partition: 9}, metadata)


def test_reported_offsets_reach_lag_tools(cluster, client, partition):
    with closing(client.offset_reporter(client.group_id)) as reporter:
        reporter.report({partition: 3})
        wait_for(lambda: cluster.committed(client.group_id, partition.topic, 1) == [3])


@pytest.mark.parametrize("kind", ["memory", pytest.param("real", marks=pytest.mark.server)])
def test_the_leader_epoch_reveals_a_log_that_was_cut_back_and_has_grown_again(request, kind):
    cluster = cluster_of(request, kind, "own_kafka")
    partition = Partition(cluster.create_topic(), 0)
    cluster.produce(partition.topic, [{"key": "k"}] * 5)
    if kind == "memory":
        cluster.truncate(partition.topic, 5)
    else:
        cluster.stop()
        cluster.start()
    cluster.produce(partition.topic, [{"key": "k"}] * 10)
    # As if the first leader had had eight records, of which its successor kept five.
    assert read(client_of(cluster), partition, at(8, epoch=0)) == ("out of range", 5)
