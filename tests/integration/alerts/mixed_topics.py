"""`make alert-run`: many topics through `init`'s draft, Kafka, Prometheus and Alertmanager.

The records are dated back, and the service judges from stored minutes, so nothing waits for real
minutes to pass. STORIES names another file with a function `stories(seed)`, like `company.py`.
"""

import os
import runpy
import shlex
import subprocess
import sys
import time
from pathlib import Path

from confluent_kafka import Producer

from tests.integration.alerts.stories import records
from tests.support.deploy_files import RULE_FILES, read_yaml
from tests.support.rig.prometheus import Alertmanager, Prometheus
from tests.support.rig.waiting import wait_for
from tests.support.webhook import webhook

HISTORY = 60 * int(os.environ.get("HISTORY_MINUTES") or 25)
INCIDENT = 7 * 60
LIVE = 30


def sketchwatch(*arguments):
    command = [sys.executable, "-m", "consumer", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def routes_to(hook):
    """The shipped routes, with waits of a tenth."""
    routes = read_yaml("prometheus/alertmanager.yml")
    for route in (routes["route"], *routes["route"]["routes"]):
        if "group_wait" in route:
            route["group_wait"] = f"{int(route['group_wait'][:-1]) // 10}s"
    for receiver in routes["receivers"]:
        receiver["webhook_configs"] = [{"url": hook.url}]
    return routes


def test_incidents_are_sent_and_healthy_topics_page_nobody(own_kafka, service, supervise, tmp_path):
    path = os.environ.get("STORIES") or Path(__file__).with_name("company.py")
    stories = runpy.run_path(str(path))["stories"](1)
    producer = Producer(own_kafka.client_settings() | {"linger.ms": 200})
    begins = int(time.time()) - INCIDENT
    reached = begins - HISTORY

    def produce(until):
        nonlocal reached
        for start in range(reached, until, 30):
            for story in stories:
                for record in records(story, start, min(start + 30, until), begins):
                    producer.produce(story.topic, **record)
            producer.flush()
        reached = until

    for story in stories:
        own_kafka.create_topic(story.partitions, name=story.topic)
    produce(begins)
    draft = sketchwatch("init", "-b", own_kafka.bootstrap, "-t", "^.*")
    produce(int(time.time()))
    running = service(draft)

    def has_caught_up():
        produce(int(time.time()))
        return not running.scrape().series("sketchwatch_window_gap", reason="backfill")

    wait_for(has_caught_up, timeout=600, interval=2)
    with webhook() as hook:
        manager = supervise(Alertmanager(tmp_path, routes_to(hook))).start()
        options = {"rules": RULE_FILES, "alertmanager": manager, "interval": "3s"}
        supervise(Prometheus(tmp_path, [running.address], **options)).start()
        earliest = time.time() + LIVE

        def has_sent_all():
            """An alert that Alertmanager missed at its start is sent again after a minute."""
            produce(int(time.time()))
            series = (each.labels for each in running.scrape().samples)
            firing = {labels["incident"] for labels in series if labels.get("waited") == "true"}
            unsent = firing - {alert["labels"].get("incident") for alert in hook.alerts}
            return time.time() > earliest and not unsent

        wait_for(has_sent_all, timeout=150, what="a notification of each incident", interval=2)

    sent = {story.topic: [] for story in stories}
    for notification in hook.notifications:
        labels = notification["alerts"][0]["labels"]
        sent.setdefault(labels.get("topic", labels.get("stream")), []).append(notification)
    for topic, notifications in sent.items():
        about = [
            f"{'incident' if s.incident else 'healthy'}: {s.note}"
            for s in stories
            if s.topic == topic
        ]
        print(f"\n{topic} ({''.join(about)})", end="")
        for each in notifications:
            print(f"\n  {each['receiver']}:", end="")
            for alert in each["alerts"]:
                name, text = alert["labels"]["alertname"], alert["annotations"]["summary"]
                print(f"\n    {name.removeprefix('Sketchwatch')}: {text}", end="")
    incidents = {story.topic for story in stories if story.incident}
    paged = {t for t, own in sent.items() if any(each["receiver"] == "pager" for each in own)}
    told = {topic for topic, own in sent.items() if own}
    print(
        f"\n\n{len(told & incidents)} of {len(incidents)} incidents were sent, in "
        f"{sum(len(sent[topic]) for topic in incidents)} notifications. Of the other topics, "
        f"{len(paged - incidents)} paged and {len(told - paged - incidents)} got a ticket."
    )
    assert paged <= incidents
    assert len(incidents - told) <= len(incidents) // 10
    page = next(alert for alert in hook.alerts if alert["receiver"] == "pager")
    assert "Count: 0 " not in sketchwatch(*shlex.split(page["annotations"]["explain"])[1:])
