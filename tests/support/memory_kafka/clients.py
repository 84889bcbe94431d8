"""The clients' side: the Kafka interface, with a hook for faults at every call."""

from concurrent.futures import Future
from itertools import islice

from confluent_kafka import Message

from consumer.kafka.interface import (
    Consumer,
    Fetched,
    MessageBatch,
    PolicyError,
    StampedOffset,
    Topic,
    TopicListing,
    Topics,
)
from consumer.runtime import UnavailableError
from tests.support.memory_kafka.cluster import Member


class MemoryKafka:
    def __init__(self, cluster, group_id="sketchwatch"):
        self.cluster, self.group_id = cluster, group_id
        self.admin = MemoryAdmin(self)
        self.on_call = lambda name: None
        """Called with each request's name. It may raise, or let time pass."""
        self.answer_delay = lambda: 0
        self.batch_limit = lambda topic: 2000
        self.is_dead = False
        """The process was killed, so that closing a client tells the brokers nothing."""
        self._late = []

    def consumer(self, *, for_state=False, for_visits=False):
        return MemoryConsumer(self)

    def group_member(self):
        return MemoryGroupMember(self)

    def producer(self, topic, transactional_id, timeout):
        return MemoryProducer(self, topic, transactional_id, timeout)

    def offset_reporter(self, group):
        return MemoryOffsetReporter(self.cluster.groups[group])

    def in_background(self, requests):
        """Asks at once. The answer may come later, through `deliver`."""
        future = Future()
        try:
            self._late.append((self._answer_time(), future.set_result, requests()))
        except Exception as error:
            self._late.append((self._answer_time(), future.set_exception, error))
        self.deliver()
        return future

    def deliver(self):
        now = self.cluster.clock.elapsed
        due, self._late = (
            [a for a in self._late if a[0] <= now],
            [a for a in self._late if a[0] > now],
        )
        for _, give, answer in due:
            give(answer)

    def check_login(self):
        pass

    def check_connections(self):
        self.deliver()

    def _answer_time(self):
        return self.cluster.clock.elapsed + self.answer_delay()


class MemoryAdmin:
    def __init__(self, kafka):
        self._kafka, self._cluster = kafka, kafka.cluster

    def list_topics(self):
        self._kafka.on_call("list_topics")
        return TopicListing(self._cluster.id, frozenset(self._cluster.topics))

    def describe_topics(self, names):
        self._kafka.on_call("describe_topics")
        cluster = self._cluster
        found = {
            name: Topic(
                cluster.topic_id(name), tuple(log.leader for log in cluster.topics[name].logs)
            )
            for name in sorted(names)
            if name in cluster.topics
        }
        return Topics(found, frozenset())

    def topic_settings(self, name):
        self._kafka.on_call("topic_settings")
        if name not in self._cluster.topics:
            raise UnavailableError(f"There is no topic {name}.")
        return self._cluster.topics[name].settings if self._cluster.tells_settings else {}

    def create_topic(self, name, settings):
        self._kafka.on_call("create_topic")
        if forbidden := self._cluster.forbidden_settings & settings.keys():
            raise PolicyError(f"{min(forbidden)} may not be set")
        if name in self._cluster.topics:
            raise UnavailableError(f"Topic {name} exists.")
        self._cluster.create_topic(1, settings, name)

    def start_offsets(self, partitions):
        return self.offsets("start_offsets", partitions, lambda _, log: log.start)

    def end_offsets(self, partitions, *, committed=False):
        def end(_, log):
            return self._cluster.stable_end(log) if committed else log.end

        return self.offsets("end_offsets", partitions, end)

    def offsets_at(self, times):
        def first(partition, log):
            record = log.first_at(max(times[partition], 0))
            return record and StampedOffset(record.offset, record.timestamp)

        return self.offsets("offsets_at", times, first)

    def offsets(self, name, partitions, answer):
        try:
            self._kafka.on_call(name)
        except UnavailableError:
            return {}
        logs = {
            partition: self._cluster.reachable_log(partition) for partition in sorted(partitions)
        }
        return {partition: answer(partition, log) for partition, log in logs.items() if log}


class MemoryConsumer(Consumer):
    def __init__(self, kafka):
        super().__init__()
        self._kafka, self._cluster = kafka, kafka.cluster
        self._told_end = {}
        self._stopped = set()

    def _start_fetching(self, positions):
        """Nothing is fetched ahead."""

    def _stop_fetching(self, partitions):
        for partition in partitions:
            self._told_end.pop(partition, None)
            self._stopped.discard(partition)

    def _fetch(self, timeout):
        messages, ends, out_of_range = [], {}, {}
        try:
            self._kafka.on_call("poll")
            partitions = [p for p in self.positions if p not in self._stopped]
        except UnavailableError:
            partitions = []
        for partition in partitions:
            if log := self._cluster.reachable_log(partition):
                messages += self._read(partition, log, ends, out_of_range)
        if not messages:
            self._cluster.clock.sleep(timeout)
        return Fetched(MessageBatch(messages), ends=ends, out_of_range=out_of_range)

    def _read(self, partition, log, ends, out_of_range):
        offset, epoch = self.positions[partition].offset, self.positions[partition].leader_epoch
        cut = log.epoch_ends[epoch] if epoch is not None and epoch < len(log.epoch_ends) else offset
        has_diverged = cut < offset or (epoch or 0) > len(log.epoch_ends)
        if has_diverged or not log.start <= offset <= log.end:
            out_of_range[partition] = cut if has_diverged else None
            self._stopped.add(partition)
            return []
        stable = self._cluster.stable_end(log)
        visible = (record for record in log.between(offset, stable) if not record.is_aborted)
        taken = list(islice(visible, self._kafka.batch_limit(partition.topic)))
        is_at_end = next(visible, None) is None and offset <= stable
        if is_at_end and self._told_end.get(partition) != stable:
            ends[partition] = self._told_end[partition] = stable
        return [
            Message(
                *partition,
                r.offset,
                r.key,
                r.value,
                r.headers,
                timestamp=(1, r.timestamp),
                leader_epoch=r.epoch,
            )
            for r in taken
        ]


class MemoryGroupMember:
    """Cooperative: a partition is given only once its last owner has let go or been put out."""

    def __init__(self, kafka):
        self._kafka, self._cluster = kafka, kafka.cluster
        self._group = kafka.cluster.groups[kafka.group_id]
        self._member = None

    def poll(self, topics, listener):
        self._cluster.expire()
        if self._member not in self._group.members:
            if self._member is not None and self._member.owned:
                listener.on_lost()
            self._member = Member(self._cluster.clock.elapsed)
            self._group.members.append(self._member)
        member = self._member
        member.seen_at, member.topics = self._cluster.clock.elapsed, set(topics)
        share = self._cluster.share_of(self._kafka.group_id, member)
        if revoked := member.owned - share:
            listener.on_revoke(revoked)
        others = [each.owned for each in self._group.members if each is not member]
        member.owned = (
            frozenset(share.difference(*others))
            if member in self._group.members
            else member.owned - revoked
        )
        return member.owned

    def group_metadata(self):
        if self._member is None:
            raise UnavailableError("This replica is not a member")
        return self._member

    def close(self):
        if self._member in self._group.members and not self._kafka.is_dead:
            self._group.members.remove(self._member)


class MemoryProducer:
    def __init__(self, kafka, topic, transactional_id, timeout):
        kafka.on_call("init_transactions")
        self._kafka, self._cluster = kafka, kafka.cluster
        self._topic, self._id, self._timeout = topic, transactional_id, timeout
        self.transaction = None
        forerunner = self._cluster.producers.get(transactional_id)
        if forerunner and forerunner.transaction:
            forerunner.transaction.end("aborted")
        self._cluster.producers[transactional_id] = self

    def begin(self):
        self.transaction = self._cluster.begin(self._timeout)

    def send(self, records):
        for key, value, headers in records:
            self._go_on("send")
            if self._topic not in self._cluster.topics:
                raise UnavailableError(f"There is no topic {self._topic}.")
            record = {"key": key, "value": value, "headers": headers}
            self._cluster.produce(self._topic, [record], self.transaction)

    def send_offsets(self, offsets, group_metadata):
        self._go_on("send_offsets")
        if offsets and group_metadata not in self._cluster.groups[self._kafka.group_id].members:
            raise UnavailableError("The group does not know this member")
        self.transaction.offsets[self._kafka.group_id] = dict(offsets)

    def commit(self):
        self._go_on("commit")
        self.transaction.end("committed")
        self._kafka.on_call("committed")  # the answer may get lost

    def _go_on(self, name):
        self._kafka.on_call(name)
        self._cluster.expire()
        if self._cluster.producers[self._id] is not self or self.transaction.state != "open":
            raise UnavailableError("The producer was fenced, or its transaction timed out")


class MemoryOffsetReporter:
    def __init__(self, group):
        self._group = group

    def report(self, offsets):
        self._group.offsets |= offsets

    def close(self):
        pass
