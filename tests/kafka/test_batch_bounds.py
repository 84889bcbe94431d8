"""A batch is bounded in bytes as well as in records, however much librdkafka has queued."""

from unittest.mock import Mock

import pytest
from confluent_kafka import Message

from consumer.kafka.consumer import ConfluentConsumer
from consumer.state.checkpoint import Partition, Position

MIB = 2**20
LARGE = bytes(900_000)


class Queued:
    """Stands in for `Clients`. Each client has the whole log in its queue."""

    def __init__(self, records):
        self.log = [Message("t", 0, offset, **record) for offset, record in enumerate(records)]

    def consumer(self, settings):
        queue = []

        def consume(count, _):
            taken, queue[:count] = queue[:count], []
            return taken

        return Mock(
            consume=consume,
            incremental_assign=lambda places: queue.extend(self.log[places[0].offset :]),
            get_watermark_offsets=lambda *_, **__: (0, len(self.log)),
        )

    def batches(self):
        """The offsets in each. They must add up to the log."""
        consumer = ConfluentConsumer(self, 500, Mock())
        consumer.seek({Partition("t", 0): Position("", "", 0)})
        batches = []
        while records := consumer.poll(0).records:
            batches.append([message.offset() for message in records.messages])
        assert [offset for batch in batches for offset in batch] == list(range(len(self.log)))
        return batches


def test_ordinary_records_come_in_full_batches():
    queued = Queued([{"key": b"user", "value": bytes(300)}] * 6000)
    assert list(map(len, queued.batches())) == [2000] * 3


@pytest.mark.parametrize(
    "record", [{"value": LARGE}, {"key": LARGE}, {"headers": [("trace", LARGE)]}], ids=min
)
def test_large_records_come_a_few_at_a_time(record):
    first, *others = Queued([record] * 200).batches()
    assert len(first) * len(LARGE) < 64 * MIB  # nothing was known of their size
    assert max(map(len, others)) * len(LARGE) < 8 * MIB
