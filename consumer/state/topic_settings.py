"""Creates the state topic, and refuses one whose settings would lose or garble checkpoints."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from consumer.kafka.interface import Admin, DeniedError, PolicyError
from consumer.runtime import (
    DAY,
    HOUR,
    MINUTE,
    NEVER,
    SketchwatchError,
    UnavailableError,
    UsageError,
)

log = logging.getLogger(__name__)

CHUNK_BYTES = 512 * 1024
"""The most that one record of the state topic holds."""
_LEAST_RETENTION = 70 * DAY  # so that an edit can add any calendar window
_ALERTS_LOOK_BACK = DAY + 2 * HOUR
# All that Amazon MSK Serverless lets a topic have, of those below.
_PORTABLE = ("cleanup.policy", "retention.", "max.message.bytes", "message.timestamp.type")


@dataclass(frozen=True)
class StateTopic:
    """This identifies a state topic that exists, and whose settings are safe."""

    name: str
    id: str
    cluster_id: str
    retention: int | None
    """None if the cluster does not tell."""


@dataclass(frozen=True)
class _TopicSetting:
    """This is the value that a new topic gets, and the harm if an existing one has a bad value."""

    name: str
    value: str | int
    accepts: Callable[[str], bool] = lambda _: True
    harm: str = ""
    is_fatal: bool = False


def _settings(longest_keep: int, deletes: bool = True) -> list[_TopicSetting]:
    """Returns the settings that the state topic needs. Retention matters only if it `deletes`."""
    retention = max(2 * longest_keep, _LEAST_RETENTION)
    return [
        _TopicSetting(
            "cleanup.policy",
            "compact,delete",
            lambda value: _policies(value) == {"compact", "delete"},
            "replaced panes or old entries pile up, so starting gets slow",
        ),
        _TopicSetting(
            "retention.ms",
            retention,
            lambda value: not deletes or not 0 <= int(value) < longest_keep + HOUR,
            "it must be an hour longer than any pane is needed",
            is_fatal=True,
        ),
        _TopicSetting(
            "retention.ms",
            retention,
            lambda value: not deletes or not 0 <= int(value) < _ALERTS_LOOK_BACK,
            "after a restart, alerts may not know what was usual a day ago",
        ),
        _TopicSetting(
            "retention.bytes",
            -1,
            lambda value: not deletes or int(value) < 0,
            "live panes could be deleted",
            is_fatal=True,
        ),
        _TopicSetting(
            "max.message.bytes",
            2 * CHUNK_BYTES,
            lambda value: int(value) >= CHUNK_BYTES + 4096,
            "checkpoints would be refused",
            is_fatal=True,
        ),
        _TopicSetting(
            "unclean.leader.election.enable",
            "false",
            lambda value: value == "false",
            "stored checkpoints could vanish",
            is_fatal=True,
        ),
        _TopicSetting(
            "segment.ms",
            10 * MINUTE,
            lambda value: int(value) <= DAY,
            "the newest segment is never compacted, so starting gets slow",
        ),
        # Compaction removes the marker of an aborted transaction after this long. A broker that has
        # missed the marker takes those records for committed ones.
        _TopicSetting(
            "delete.retention.ms",
            DAY,
            lambda value: int(value) >= DAY,
            "a broker that is down for longer can make an aborted checkpoint count",
        ),
        _TopicSetting("min.compaction.lag.ms", MINUTE),
        _TopicSetting("segment.bytes", 64 * 2**20),
        _TopicSetting("min.cleanable.dirty.ratio", "0.2"),
        _TopicSetting("message.timestamp.type", "LogAppendTime"),
    ]


def prepare(admin: Admin, name: str, longest_keep: int, *, create: bool) -> StateTopic:
    """Returns the state topic once it exists and its settings are safe.

    `longest_keep` is how long the oldest pane is needed. UnavailableError means: try again later.
    """
    try:
        cluster_id = admin.list_topics().cluster_id
        topics = admin.describe_topics([name])
        if topics.denied:
            raise DeniedError("topic")
        if name not in topics.found:
            if not create:
                raise UnavailableError(f"No ingesting replica has made state topic {name} yet.")
            _create(admin, name, longest_keep)
            raise UnavailableError(f"Waiting for the new state topic {name}.")
        actual = admin.topic_settings(name)
    except DeniedError as error:
        raise SketchwatchError(
            f"Not permitted to use state topic {name}. Grant Describe, DescribeConfigs and Read on "
            "it; to ingesting replicas also Write, and Create if it does not exist."
        ) from error
    if (partitions := topics.found[name].partitions) != 1:
        raise UsageError(
            f"State topic {name} has {partitions} partitions, and must have one, so that all "
            "replicas see checkpoints in one order. Set state.topic to a new name."
        )
    return StateTopic(name, topics.found[name].id, cluster_id, _check(name, actual, longest_keep))


def _create(admin: Admin, name: str, longest_keep: int) -> None:
    """Creates the topic, with fewer settings if the cluster's policy refuses some."""
    settings = {setting.name: str(setting.value) for setting in _settings(longest_keep)}
    portable = {name: value for name, value in settings.items() if name.startswith(_PORTABLE)}
    try:
        try:
            admin.create_topic(name, settings)
        except PolicyError:
            admin.create_topic(name, portable)
    except PolicyError as error:
        raise SketchwatchError(
            f"Kafka refuses to create state topic {name}: {error}. "
            "Create it yourself, as docs/scaling.md shows."
        ) from error
    log.info("Created state topic %s.", name)


def _check(name: str, actual: Mapping[str, str], longest_keep: int) -> int | None:
    """Refuses harmful topic settings and warns of poor ones. Returns the retention, if known."""
    deletes = "delete" in _policies(actual.get("cleanup.policy", "delete"))
    told = (setting for setting in _settings(longest_keep, deletes) if setting.name in actual)
    wrong = [setting for setting in told if not setting.accepts(actual[setting.name])]
    if fatal := [setting for setting in wrong if setting.is_fatal]:
        raise UsageError(f"State topic {name} has harmful settings:{_advice(name, fatal, actual)}")
    if wrong:
        log.warning("State topic %s could be set better:%s", name, _advice(name, wrong, actual))
    if "retention.ms" not in actual:
        log.warning("The cluster does not tell the settings of %s. Check them by hand.", name)
        return None
    retention = int(actual["retention.ms"])
    return retention if deletes and retention >= 0 else NEVER


def _advice(name: str, wrong: Sequence[_TopicSetting], actual: Mapping[str, str]) -> str:
    """Returns what is wrong with each setting, and the command that mends them all."""
    reasons = "".join(f"\n  {s.name} is {actual[s.name]}: {s.harm}" for s in wrong)
    fix = ",".join(
        f"{s.name}=[{s.value}]" if "," in str(s.value) else f"{s.name}={s.value}" for s in wrong
    )
    return (
        f"{reasons}\nIf the topic is sketchwatch's own, fix it with:\n  kafka-configs.sh "
        f"--bootstrap-server BROKER --alter --topic {name} --add-config '{fix}'"
    )


def _policies(value: str) -> set[str]:
    return set(value.replace(" ", "").split(","))
