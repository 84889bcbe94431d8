"""What tests do to a Kafka cluster, whoever runs it."""

import contextlib
import functools
import logging
import uuid

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from tests.support.rig.waiting import TIMEOUT, wait_for


class Cluster:
    def __init__(self, bootstrap):
        self.bootstrap = bootstrap
        self.created_topics = set()

    def client_settings(self):
        return {
            "bootstrap.servers": self.bootstrap,
            "reconnect.backoff.max.ms": 500,
            "logger": logging.getLogger("tests.support.rig.kafka"),
        }

    @functools.cached_property
    def admin(self):
        return AdminClient(self.client_settings())

    def create_topic(self, partitions=1, config=None, name=None, replicas=None):
        """Make a topic, uniquely named by default, and wait until every leader answers.

        `replicas` lists the nodes of each partition, its leader first.
        """
        name = name or f"test-{uuid.uuid4().hex[:12]}"
        settings = {key: str(value) for key, value in (config or {}).items()}
        placement = {"replica_assignment": replicas} if replicas else {}
        topic = NewTopic(name, partitions, config=settings, **placement)
        self.admin.create_topics([topic], request_timeout=TIMEOUT)[name].result()
        self.created_topics.add(name)

        def leaders_answer():
            with contextlib.suppress(KafkaException):
                ends = self.end_offsets(name).values()
                return len(ends) == partitions and min(ends) >= 0

        wait_for(leaders_answer, what=f"the leaders of {name}", interval=0.02)
        return name

    def delete_topic(self, name):
        self.admin.delete_topics([name], request_timeout=TIMEOUT)[name].result()
        self.created_topics.discard(name)
        wait_for(lambda: name not in self.topics(), what=f"{name} to go", interval=0.02)

    def delete_records(self, topic, before):
        """Of the first partition, as retention would."""
        for answer in self.admin.delete_records([TopicPartition(topic, 0, before)]).values():
            answer.result()

    def topics(self):
        return self.admin.list_topics(timeout=TIMEOUT).topics

    def end_offsets(self, topic):
        """The high watermark of each partition, by number."""
        partitions = self.admin.list_topics(topic, timeout=TIMEOUT).topics[topic].partitions
        if not partitions:
            return {}
        request = {TopicPartition(topic, number): OffsetSpec.latest() for number in partitions}
        answers = self.admin.list_offsets(request, request_timeout=10)
        return {place.partition: answer.result().offset for place, answer in answers.items()}

    def committed(self, group, topic, partitions):
        """The group's offset in each partition, as a lag tool reads it; negative if it has none."""
        asked = [TopicPartition(topic, number) for number in range(partitions)]
        # Not through the admin client, which can abort the process when a coordinator goes.
        with Consumer(self.client_settings() | {"group.id": group}) as consumer:

            def offsets():
                with contextlib.suppress(KafkaException):
                    return [answer.offset for answer in consumer.committed(asked, 10)]

            return wait_for(offsets, what=f"the coordinator of {group}")

    def produce(self, topic, records, compression="none", batch_records=10_000):
        """Send records, each a value or a dict of `Producer.produce` keywords, exactly once.

        Returns when all are stored, and raises if one is not.
        """
        failures = []
        # A producer for each call: a kept one remembers topics that tests delete or widen.
        producer = Producer(
            self.client_settings()
            | {
                "enable.idempotence": True,
                "compression.type": compression,
                "batch.num.messages": batch_records,
                "message.max.bytes": 100_000_000,
                "message.timeout.ms": int(TIMEOUT * 1000),
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: failures.append(error),
            }
        )
        # Without this the first record can wait a second for the client's metadata timer.
        producer.list_topics(topic, timeout=TIMEOUT)
        for record in records:
            keywords = record if isinstance(record, dict) else {"value": record}
            try:
                producer.produce(topic, **keywords)
            except BufferError:
                producer.flush()
                producer.produce(topic, **keywords)
        producer.flush()
        if failures:
            raise KafkaException(failures[0])
