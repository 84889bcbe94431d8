"""The command `sketchwatch check`, which validates a file and can try it on the cluster."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import click
import numpy as np
from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation
from rich.filesize import decimal

from consumer.cli.options import Source, say, source_options
from consumer.config.specs import AlertSpec, Config, Limits, Selection, SketchSpec, StreamSpec
from consumer.extract.extractor import Extractor, extract_in_pieces
from consumer.extract.stored import stored_key
from consumer.fields import Field, FieldPath
from consumer.kafka.clients import describe, error_of
from consumer.kafka.confluent import ConfluentKafka
from consumer.kafka.interface import Topics
from consumer.kafka.reader import RecentRecords, patiently
from consumer.keys import label_of
from consumer.masking import CLEAR, Masker
from consumer.metric import Alert, Measure
from consumer.records import Batch, ColumnBatch, PickedBatch, Rows, Times
from consumer.runtime import NO_TIME, Clocks, SketchwatchError, UnavailableError, wall_clock
from consumer.service.inspection import backfills, change_lines, has_state, inspect
from consumer.settings.fields import field_text
from consumer.settings.nodes import did_you_mean
from consumer.survey.cost import SketchCost, SketchTraffic, sketch_cost
from consumer.survey.examples import ExamplePolicy
from consumer.survey.explain_report import abridged, first_few, iso_time
from consumer.survey.hints import time_hint
from consumer.survey.sample import SAMPLE_BYTES, VALUES_COUNTED, Sample, head_of
from consumer.survey.skip_log import Tally, skips_text
from consumer.types.base import amount_text
from consumer.windows.plan import plan_stream, plan_streams

_EXAMPLES = 3
_USUAL_RECORD_BYTES = 1024
_SIZING_RECORDS, _SIZING_BYTES = 20_000, 2**25
# The interpreter and libraries, the Kafka client's queue, and the records in hand.
_PROCESS_BYTES = 190_000_000
_ASSUMED_RATE = 1000
_ALERTS_HEADING = "  alerts:    "
_TIMEOUT = 10.0
_STATE_TOPIC_NEEDS = {
    AclOperation.READ: "Read",
    AclOperation.WRITE: "Write",
    AclOperation.DESCRIBE_CONFIGS: "DescribeConfigs",
}

_Traffic = tuple[float, dict[str, SketchTraffic]]
"""These are a stream's records a second, and the traffic of each of its sketches."""


@click.command()
@source_options()
@click.option(
    "--rate",
    type=click.IntRange(1),
    help="Steady records a second of each stream. Default: Kafka's with --connect, else 1,000.",
)
@click.option(
    "--groups",
    type=click.IntRange(1),
    help="Without --connect: how many groups a sketch with `by` meets. Default: max_groups.",
)
@click.option("--connect", is_flag=True, help="Also try topics, permissions and real records.")
@click.option(
    "--sample",
    "sample_size",
    type=click.IntRange(1, 100_000),
    default=500,
    show_default=True,
    help="With --connect: how many recent records of each stream to read.",
)
def check(
    source: Source, rate: int | None, groups: int | None, connect: bool, sample_size: int
) -> None:
    """Validate a configuration, and print its guarantees and costs."""
    config = source.load()
    # These open the schema files and import the extras that the file needs. Neither connects.
    kafka = ConfluentKafka(config)
    for stream in config.streams:
        Extractor(stream, config)
    say(f"{source.path or 'The configuration'} is valid.")
    if connect:
        _try_cluster(config, kafka, sample_size, rate, groups)
        return
    _print_costs(config, rate, groups, {})
    if config.state.topic is None:
        _compare_with_state(config, kafka, connect=False)


def _compare_with_state(config: Config, kafka: ConfluentKafka, *, connect: bool) -> None:
    """Prints what the configuration would change in the stored state, or why it cannot tell."""
    clocks = Clocks()
    try:
        if has_state(config, kafka):
            stored = inspect(config, kafka, clocks)
            lines = list(change_lines(stored.streams, stored.index))
            lines += backfills(config, kafka, clocks, stored) if connect else []
            say("", f"Compared with the state in {stored.place}:")
            say(*(f"  {line}" for line in lines))
    except SketchwatchError as error:
        say("", f"The file was not compared with the stored state. {error}")


def _print_costs(
    config: Config, rate: int | None, groups_met: int | None, measured: Mapping[str, _Traffic]
) -> None:
    """Prints the cost of the whole file, and then each sketch's guarantee, cost and alerts."""
    costs, lines, assumptions = [], [], []
    for stream in plan_streams(config, seed=0):
        spec = stream.spec
        records, traffics = measured.get(spec.name, (0, {}))
        basis = "like its recent ones"
        if not records:
            records, traffics = rate or _ASSUMED_RATE, {}
            basis = "assumed, each with a new short key"
        amount = amount_text(round(records, 1))
        assumptions.append(f"  {spec.name}: {amount} records a second, {basis}")
        read = min(records, spec.sample or records)
        for plan in stream.sketches:
            sketch, known = plan.spec, _known_groups(spec, plan.spec, groups_met)
            most = known or (sketch.max_groups + 1 if sketch.labels else 1)
            traffic = traffics.get(sketch.name) or SketchTraffic.of_new_keys(read, most)
            cost = sketch_cost(plan, config.state.interval, spec.lateness, traffic)
            subject = f"{sketch.aggregator.type} of {field_text(sketch.selection.key)}"
            windows = ", ".join(window.name for window in sketch.windows)
            has_unknown_groups = sketch.labels and not known
            groups = f", in up to {sketch.max_groups:,} groups" if has_unknown_groups else ""
            lines += [
                "",
                f"{spec.name}/{sketch.name}: {subject} over {windows}{groups}",
                f"  guarantee: {plan.aggregator.cost().guarantee}",
                f"  about:     {_cost_text([cost])}",
                *alert_lines(sketch),
            ]
            costs.append(cost)
    # At its peak a refresh holds the windows twice, and the work of merging them.
    peak = _PROCESS_BYTES + 2 * sum(cost.memory_bytes for cost in costs)
    total = [
        "",
        f"With its windows full, the process takes about {decimal(peak)}.",
        f"All sketches: {_cost_text(costs)}",
        *assumptions,
    ]
    if measured:
        say(*total, *lines)
    else:
        say(*lines, *total, "Add --connect to estimate from your traffic.")


def _known_groups(stream: StreamSpec, sketch: SketchSpec, met: int | None) -> int | None:
    """Returns how many sets of `by` labels to assume in a sketch's cost, or None if unknown.

    A sketch by topic has one for each named topic. Otherwise `met`, from `--groups`, may tell.
    """
    by_topic = [field for _, field in sketch.selection.by] == [FieldPath("topic")]
    named = stream.topics == stream.named_topics and len(stream.topics) <= sketch.max_groups
    if by_topic and named:
        return len(stream.topics)
    return met if sketch.labels and met and met <= sketch.max_groups else None


def _cost_text(costs: list[SketchCost]) -> str:
    return (
        f"{decimal(sum(cost.memory_bytes for cost in costs))} of memory, "
        f"{decimal(sum(cost.written_bytes_a_day for cost in costs))} written a day, "
        f"{sum(cost.series for cost in costs):,} series"
    )


def _try_cluster(
    config: Config, kafka: ConfluentKafka, sample_size: int, rate: int | None, groups: int | None
) -> None:
    """Does `check --connect`: prints costs and recent records.

    It then raises if a topic or a permission is missing, or a stream could not be sampled.
    """
    access = _AccessCheck(config, kafka)
    readable = [(stream, access.readable_topics(stream)) for stream in config.streams]
    access.check_replicas()
    say(f"Connected to {config.kafka['bootstrap.servers']}.")
    trials, measured = [], {}
    for stream, topics in readable:
        try:
            if topics:
                records = RecentRecords(replace(stream, topics=topics), config)
                extractor = Extractor(stream, config)
                trials.append(_Trial(records, extractor, sample_size))
                measured[stream.name] = _measure(records, extractor, rate)
        except SketchwatchError as error:
            access.problems.append(f"Stream {stream.name}: {error}")
    _print_costs(config, rate, groups, measured)
    policy = ExamplePolicy([trial.sample for trial in trials])
    for trial in trials:
        say("", *trial.lines(policy))
    _compare_with_state(config, kafka, connect=True)
    if access.problems:
        say("")
        raise SketchwatchError("\n".join(dict.fromkeys(access.problems)))
    say("", "Every topic is there, with the permissions that it needs.")


def alert_lines(sketch: SketchSpec) -> list[str]:
    """Returns a line for each alert that a sketch can raise."""
    alerts = sketch.alerts
    if alerts.window is None:
        return [f"{_ALERTS_HEADING}none"]
    lines = [f"{_alert_text(each, alerts)}, in five of six minutes" for each in alerts.by_minute]
    lines += [f"{_alert_text(each, alerts)}, in {alerts.window}" for each in alerts.by_window]
    if sketch.labels or sketch.aggregator.answers_keys:
        lines.append("OverCapacity, if the sketch is too small for its traffic")
    first, *others = lines or ["none"]
    return [_ALERTS_HEADING + first, *(" " * len(_ALERTS_HEADING) + line for line in others)]


def _alert_text(alert: Alert, alerts: AlertSpec) -> str:
    """Describes when an alert is raised."""
    tests = []
    if alert.measure == Measure.LIMIT and alerts.limit:
        tests.append(f"over {_limits_text(alerts.limit)}")
    if alert.threshold:
        is_share = alert.unit == "share"
        tests.append(
            f"over {alert.threshold * 100:g}%" if is_share else f"over {alert.threshold:g}"
        )
    if alert.factor:
        usual = "the usual odds" if alert.unit == "share" else "the usual"
        factor = f"1/{alert.factor:g}" if alert.falls else f"{alert.factor:g}"
        tests.append(f"at {factor} times {usual}")
    return f"{alert.name}, {' and '.join(tests)}"


def _limits_text(limits: Limits) -> str:
    """Describes the limits of a sketch without naming keys, which may be personal."""
    texts = [f"its own limit ({len(limits.keys):,} set)"] if limits.keys else []
    if limits.default is not None:
        texts.append(amount_text(limits.default))
    return " or else ".join(texts)


class _AccessCheck:
    """This collects the topics and permissions that the service would miss. It creates no topic.

    It raises SketchwatchError if Kafka refuses the login or does not answer.
    """

    def __init__(self, config: Config, kafka: ConfluentKafka) -> None:
        self._config = config
        self._kafka = kafka
        self._admin = kafka.clients.admin()  # the service itself never asks for permissions
        self.problems: list[str] = []
        try:
            self._listed = patiently(kafka, kafka.admin.list_topics).names
        except UnavailableError as error:
            raise UnavailableError(
                f"{error}. Check bootstrap.servers ({config.kafka['bootstrap.servers']}), and "
                "that security.protocol is the one of that port."
            ) from error

    def readable_topics(self, stream: StreamSpec) -> tuple[str, ...]:
        """Returns the stream's topics that may be read, and notes a problem for each other."""
        names = self._config.topics_of(stream, self._listed)
        topics = self._describe(names)
        # The broker is asked, because reading an empty topic would prove nothing.
        allowed = self._operations(topics.found)
        unreadable = {name for name, granted in allowed.items() if AclOperation.READ not in granted}
        for name in names:
            if name in topics.denied:
                self.problems.append(
                    f"Not permitted to see topic {name}. Grant Describe and Read on it."
                )
            elif name in unreadable:
                self.problems.append(f"Not permitted to read topic {name}. Grant Read on it.")
            elif name not in topics.found:
                remedy = did_you_mean(name, self._listed, likeness=0.8)
                self.problems.append(f"Topic {name} does not exist. {remedy}".rstrip())
        if not names:
            self.problems.append(
                f"No topic matches {', '.join(stream.topics)} of stream {stream.name}. "
                "A pattern finds only topics that may be described."
            )
        return tuple(sorted(topics.found.keys() - unreadable))

    def check_replicas(self) -> None:
        """Notes what replicas may not use: the state topic, consumer group or transactional ids."""
        if (state := self._config.state).topic is not None:
            self._check_state_topic(state.topic)
            self._check_group(self._kafka.clients.group_id)
            self._check_transactions(state.transactional_id_prefix or self._kafka.clients.group_id)

    def _describe(self, names: Collection[str]) -> Topics:
        return patiently(self._kafka, lambda: self._kafka.admin.describe_topics(names))

    def _check_state_topic(self, name: str) -> None:
        """Notes the permissions that are lacking on the state topic, if that exists."""
        topics = self._describe([name])
        granted = [] if topics.denied else self._operations(topics.found).get(name)
        if granted is None:  # the first ingesting replica will create it
            return
        if lacking := [word for need, word in _STATE_TOPIC_NEEDS.items() if need not in granted]:
            self.problems.append(
                f"Not permitted to use state topic {name}. Grant {', '.join(lacking)} on it."
            )

    def _check_group(self, group: str) -> None:
        """Notes a problem if the ACLs do not let replicas join their consumer group."""
        problem = f"Not permitted to join group {group}. Grant Read on it."
        with self._noting(problem, KafkaError.GROUP_AUTHORIZATION_FAILED):
            answers = self._admin.describe_consumer_groups(
                [group], include_authorized_operations=True, request_timeout=_TIMEOUT
            )
            granted = answers[group].result().authorized_operations
            if granted and AclOperation.READ not in granted:
                self.problems.append(problem)

    def _check_transactions(self, prefix: str) -> None:
        """Notes a problem if replicas may not use transactions, which they need for checkpoints.

        Kafka cannot be asked about that, so a transactional id that no replica has is tried.
        """
        producer = self._kafka.clients.producer({"transactional.id": f"{prefix}-check"})
        remedy = f"Grant Write on the transactional ids {prefix}-*."
        problem = f"Not permitted to write checkpoints. {remedy}"
        with self._noting(problem, KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED):
            producer.init_transactions(_TIMEOUT)

    @contextmanager
    def _noting(self, problem: str, refusal: int) -> Iterator[None]:
        """Notes the problem if the block fails with this error code, and any unexpected error."""
        try:
            yield
        except KafkaException as error:
            if (code := error_of(error).code()) == refusal:
                self.problems.append(problem)
            elif code != KafkaError.GROUP_ID_NOT_FOUND:
                self.problems.append(f"A permission of replicas was not checked: {describe(error)}")

    def _operations(self, topics: Collection[str]) -> dict[str, list[AclOperation]]:
        """Returns the operations that the ACLs allow on each topic, if the broker reports them."""
        if not topics:
            return {}
        answers = self._admin.describe_topics(
            TopicCollection(list(topics)),
            include_authorized_operations=True,
            request_timeout=_TIMEOUT,
        )
        return {
            name: granted
            for name, answer in answers.items()
            if answer.exception() is None and (granted := answer.result().authorized_operations)
        }


class _Trial:
    """A trial reads the last records of a stream, and tells what its sketches get of them."""

    def __init__(self, records: RecentRecords, extractor: Extractor, size: int) -> None:
        """Reads about `size` recent records of a stream, and tries its sketches on them."""
        stream, topics = extractor.stream, len(records.topics)
        masks = any(sketch.masks for sketch in stream.sketches)
        self._masker = Masker.of(extractor.config.secret, records.cluster_id) if masks else CLEAR
        count = max(size // topics, 1)
        most_bytes = max(SAMPLE_BYTES, size * _USUAL_RECORD_BYTES) // topics
        self._batches: dict[str, Batch] = {}
        for topic, batch in records.last_of_each(count, most_bytes).items():
            # Every partition gives a few records, which may be more than were asked for.
            latest = PickedBatch(batch, range(len(batch))[-max(count, min(size, 10)) :])
            self._batches[topic] = head_of(latest, extractor, most_bytes)
        self.sample = Sample(extractor, ColumnBatch.joining(*self._batches.values()))
        self._tally = Tally(extractor, judges_times=stream.time != "arrival")
        self._too_old: list[str] = []
        """This has a hint for each topic whose records are all older than every window."""
        plan = plan_stream(stream, 0, extractor.config.secret)
        needed_from = plan.horizon(wall_clock() - stream.lateness) - plan.margin
        self._times = [
            self._judge(each, needed_from) for each in filter(len, self._batches.values())
        ]

    def lines(self, policy: ExamplePolicy) -> Iterator[str]:
        """Yields the report on a stream's recent records: times, skips, field values and hints."""
        stream, topics = self.sample.stream, first_few(list(self._batches))
        if not self._times:
            yield f"Stream {stream.name}: no records to sample in {topics}"
            return
        yield f"Stream {stream.name}: {len(self.sample.batch):,} recent records of {topics}"
        if empty := [topic for topic, batch in self._batches.items() if not len(batch)]:
            yield f"  no records to sample in {first_few(empty)}"
        if stream.time != "arrival":
            yield from _time_lines(stream.time, np.concatenate(self._times))
        for sketch in stream.sketches:
            skips = skips_text(self._tally.skips_of(sketch.name))
            yield f"  {sketch.name}: skips {skips or 'none'}"
            for role, field in _roles(sketch):
                summary = self._summary(sketch, role, field, policy)
                yield f"    {role} {field_text(field)}: {summary}"
        yield from (f"  Warning: {hint}" for hint in self._tally.hints() + self._too_old)

    def _judge(self, batch: Batch, needed_from: int) -> Times:
        """Gathers the skips and warnings for one topic's sampled records. Returns their times."""
        extractor = self.sample.extractor
        times = np.concatenate([extracted.times for _, extracted in self._tally.extract(batch)])
        self._tally.judge()
        if NO_TIME < times.max() < needed_from:
            advice = time_hint(Sample(extractor, head_of(batch, extractor)))
            self._too_old.append(
                f"All records of topic {batch.topics[0]} are older than every window. "
                f"{advice or 'If they are new, check `time`.'}"
            )
        return times

    def _summary(self, sketch: SketchSpec, role: str, field: Field, policy: ExamplePolicy) -> str:
        """Returns the report's words on a field: how many values it has, and safe examples."""
        if not (texts := self.sample.counts(field)):
            return "never present"
        selection = sketch.selection if role == "field" else Selection()

        def shown(text: bytes) -> str:
            """Returns an example value as it may be printed: masked and quoted, or redacted."""
            if not selection.redact and policy.hides_value([self.sample], sketch, field, text):
                return "(redacted)"
            stored = stored_key(text, selection, self.sample.config.secret)
            return f'"{abridged(label_of(self._masker(stored)))}"'

        examples = ", ".join(dict.fromkeys(shown(text) for text, _ in texts.most_common(_EXAMPLES)))
        counts = f"{texts.total():,} values, {len(texts):,} distinct, such as {examples}"
        return f"at least {counts}" if len(texts) >= VALUES_COUNTED else counts


def _roles(sketch: SketchSpec) -> list[tuple[str, Field]]:
    """Returns each field that a sketch reads, with the setting that names it."""
    selection = sketch.selection
    roles = [
        ("field", selection.key),
        ("weight", selection.weight),
        ("of", selection.partner),
        *((f"by {label} =", field) for label, field in selection.by),
        *(("where", condition.field) for condition in selection.where),
        *(("when", condition.field) for condition in selection.when),
    ]
    return [(role, field) for role, field in dict.fromkeys(roles) if field is not None]


def _time_lines(source: str | Field, times: Times) -> Iterator[str]:
    """Yields report lines on the earliest and latest record time, and on records that have none."""
    name = source if isinstance(source, str) else field_text(source)
    if known := times[times != NO_TIME].tolist():
        first, last = (iso_time(time)[:19].replace("T", " ") for time in (min(known), max(known)))
        yield f"  time {name}: {first} to {last} UTC"
    if lacking := len(times) - len(known):
        yield f"  time {name}: none in {lacking:,} records, which count at arrival time"


def _measure(records: RecentRecords, extractor: Extractor, rate: int | None) -> _Traffic:
    """Estimates a stream's records a second and each sketch's load, from which costs are predicted.

    The last hour's offsets give the rate, unless `rate` does, and recent records give the keys.
    """
    stream, topics = extractor.stream, len(records.topics)
    batches = records.last_of_each(_SIZING_RECORDS // topics + 1, _SIZING_BYTES // topics)
    rates = records.rates(wall_clock())
    if rate and not any(rates.values()):
        rates = {topic: len(batch) for topic, batch in batches.items()}
    if not (whole := sum(rates.values())):
        return 0, {}
    # Each record that is read here stands for some records a second that the service will read.
    scale = min(rate or whole, stream.sample or math.inf) / whole
    most_rows = VALUES_COUNTED * len(stream.sketches) / topics
    samples = defaultdict(list)
    for topic, batch in batches.items():
        if not (rates[topic] and len(batch)):
            continue
        in_order = PickedBatch(batch, np.argsort(batch.timestamps, kind="stable"))
        head = head_of(in_order, extractor, _SIZING_BYTES // topics)
        taken: list[tuple[str, Rows]] = []
        count = 0
        for piece, extracted in extract_in_pieces(extractor, head):
            taken += extracted.rows.items()
            count += len(piece)
            if sum(len(rows) for _, rows in taken) > most_rows:
                break
        for name, rows in taken:
            samples[name].append((rows, scale * rates[topic] / count))
    plans = plan_stream(stream, 0, extractor.config.secret).sketches
    return rate or whole, {p.spec.name: SketchTraffic.like(samples[p.spec.name], p) for p in plans}
