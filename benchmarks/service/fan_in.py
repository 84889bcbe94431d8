"""What many replicas cost, when config/cluster.yaml reads every record of 300 topics."""

import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import mean

import numpy as np
import yaml
from confluent_kafka import Producer

from benchmarks.service import usage
from benchmarks.service.answers import WrongAnswerError
from benchmarks.service.datasets import create_topics
from benchmarks.service.lab import note, open_lab
from benchmarks.service.report import megabytes, print_table
from benchmarks.service.watching import ticks, window_lag
from tests.support.rig.service import Service
from tests.support.rig.waiting import wait_for

_EXAMPLE = Path(__file__).parents[2] / "config/cluster.yaml"
_TOPICS, _PARTITIONS, _KEYS = 300, 3, 50_000
_RATE = 9000
"""This gives each partition more keys between two checkpoints than its sketch can name."""
_SETTLE_SECONDS, _SECONDS = 45, 90
_BURST_SECONDS = 5
"""The producer makes a request for each partition, which every second would swamp the broker."""


def fan_in(replicas: int) -> None:
    with open_lab() as lab, ExitStack() as stack:
        topics = create_topics(lab.broker, _TOPICS, _PARTITIONS)
        config = yaml.safe_load(_EXAMPLE.read_text())
        config["kafka"] = {"bootstrap.servers": lab.broker.bootstrap}
        config["state"]["topic"] = "_state"
        del config["streams"]["cluster"]["sample"]
        note(f"Starting {replicas} replicas.")
        *ingesting, serving = everyone = [
            Service(config, lab.folder, "--role", role)
            for role in ["ingest"] * replicas + ["serve"]
        ]
        for service in everyone:
            stack.callback(service.kill)
            service.start(wait=False)
        for service in everyone:
            service.wait_until_ready(timeout=300)
        producer = Producer({"bootstrap.servers": lab.broker.bootstrap, "linger.ms": 1000})

        def stored() -> float:
            name = "sketchwatch_checkpoint_written_bytes_total"
            return sum(each.scrape().value(name) or 0 for each in ingesting)

        sent = _produce(producer, topics, _SETTLE_SECONDS)
        note("Measuring.")
        cpu_before = [usage.cpu_seconds(each.pid) for each in everyone]
        bytes_before, began = stored(), time.monotonic()
        sent += _produce(producer, topics, _SECONDS)
        written, seconds = stored() - bytes_before, time.monotonic() - began
        lag = window_lag(serving)
        if seconds > 1.2 * _SECONDS:
            raise RuntimeError("The producer could not keep to its rate. Try fewer replicas.")
        cores = [
            (usage.cpu_seconds(each.pid) - before) / seconds
            for each, before in zip(everyone, cpu_before, strict=True)
        ]
        _check_volumes(serving, sent)
        memory = [usage.peak_memory(each.pid) for each in everyone]
    print(f"{replicas} ingesting replicas at {_RATE:,} records a second. Every volume was exact.\n")
    print_table(
        ("measure", "measured"),
        [
            ("a core, for each ingesting replica", f"{mean(cores[:-1]):.1%}"),
            ("peak memory of an ingesting replica", megabytes(max(memory[:-1]))),
            ("panes written to the state topic, by all", f"{written / seconds / 1000:.1f} kB/s"),
            ("a core, for the serving replica", f"{cores[-1]:.1%}"),
            ("peak memory of the serving replica", megabytes(memory[-1])),
            ("window lag at the end", f"{lag:.0f} s"),
        ],
    )


def _produce(producer: Producer, topics: list[str], seconds: int) -> Counter[str]:
    """Sends evenly spread keys for this long, and returns each topic's number of records."""
    random, each = np.random.default_rng(seconds), _RATE // len(topics)
    for _ in ticks(seconds, _BURST_SECONDS):
        for topic in topics:
            for key in random.integers(_KEYS, size=each * _BURST_SECONDS).tolist():
                producer.produce(topic, b"{}", f"customer-{key}")
        producer.flush()
    return Counter(dict.fromkeys(topics, each * seconds))


def _check_volumes(serving: Service, sent: Counter[str]) -> None:
    def volumes() -> Counter[str]:
        results = serving.json("/api/v1/results?sketch=keys")["results"]
        return Counter({each["labels"]["topic"]: each["volume"] for each in results})

    wait_for(lambda: volumes().total() >= sent.total(), timeout=120, interval=2)
    if volumes() != sent:
        raise WrongAnswerError("a topic's volume is not the number of its records")
