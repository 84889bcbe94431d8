import gzip
import sys
from dataclasses import replace

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from consumer.query.snapshot import IngestMetrics, Snapshot
from consumer.types.frequency import Frequency, FrequencyKeyResult, FrequencyResult
from consumer.types.membership import Membership, MembershipResult
from consumer.types.quantile import Quantile, QuantileResult
from consumer.types.ratio import Ratio, RatioKeyResult, RatioResult
from consumer.web import catalog
from tests.support.published import (
    FILLING,
    HOSTILE_KEYS,
    NOW,
    counted,
    fully_published,
    published_of,
    view,
)
from tests.support.rig.prometheus import Prometheus, check_metrics
from tests.support.rig.waiting import wait_until_equal
from tests.web.golden import GOLDEN, steady

OPENMETRICS = {"Accept": "application/openmetrics-text;version=1.0.0,text/plain;q=0.5"}


def test_the_scrape_is_the_golden_one(serve):
    assert steady(serve().get("/metrics").body) == GOLDEN.read_text(encoding="utf-8")


def test_every_declared_metric_is_exported_with_its_labels(serve):
    visitors = MembershipResult(9, new_keys=3, new_keys_error=0.5, saturated=False)
    filling = view("visitors", Membership(), visitors, span=FILLING)
    weighed = view("bytes", Frequency(), FrequencyResult(9, keys=2, largest_weight=5))
    latency = view(
        "latency", Quantile(), QuantileResult(9, {"0.99": 12.5}, 0.01, {"0.99": 9}, {"0.99": 20})
    )
    worst = RatioKeyResult("a", 0.75, 0.1, 3, 4)
    errors = view("errors", Ratio(), RatioResult(9, 0.5, 0, top=(worst,)))
    scaled = FrequencyResult(900, top=(FrequencyKeyResult("a", 300, 200, upper_bound=400),))
    sampled = view("sampled", Frequency(), scaled, span=replace(FILLING, partitions={"t": 3}))
    sampled.groups = (replace(sampled.groups[0], sampled_ratio=0.1),)
    scrape = serve(fully_published(latency, filling, weighed, errors, sampled)).scrape()
    for declared in set(catalog.ALL) - set(catalog.OF_ALERTS):  # tests/integration/alerts has those
        series = scrape.series(declared.full_name)
        assert series, declared.name
        assert all(set(declared.labels) <= sample.labels.keys() for sample in series)


@pytest.mark.skipif(sys.platform != "linux", reason="process metrics come from /proc")
def test_the_process_reports_itself(serve):
    assert serve().scrape().value("process_resident_memory_bytes") > 1e6


def test_promtool_passes_it(serve):
    check_metrics(serve().scrape().text)


def test_openmetrics_says_the_same(serve):
    client = serve()
    answer = client.get("/metrics", headers=OPENMETRICS)
    assert answer.headers["Content-Type"].startswith("application/openmetrics-text")
    families = text_string_to_metric_families(answer.body.decode())
    ours = [s for f in families for s in f.samples if s.name.startswith("sketchwatch_")]
    assert ours == [s for s in client.scrape().samples if s.name.startswith("sketchwatch_")]


@pytest.mark.parametrize("accept", [{}, OPENMETRICS])
def test_gzip_holds_the_same_text_every_time(serve, accept):
    client = serve()
    plain = steady(client.get("/metrics", headers=accept).body)
    for _ in range(2):
        answer = client.get("/metrics", headers={"Accept-Encoding": "gzip", **accept})
        assert answer.headers["Content-Encoding"] == "gzip"
        assert steady(gzip.decompress(answer.body)) == plain


def test_the_lag_of_a_frozen_snapshot_grows(serve):
    paths = view("paths", Frequency(), counted(["a"]))
    published, times = published_of(paths), iter([NOW, NOW + 60_000])
    client = serve(published, clock=lambda: next(times))
    for lag in (3.5, 63.5):
        assert client.scrape().value("sketchwatch_window_lag_seconds", sketch="paths") == lag


def test_label_values_are_escaped_as_the_client_library_reads_them(serve):
    keys = ['a "b"', "C:\\temp\\", "\\n", "{x=1},", "漢"]
    scrape = serve(published_of(view("keys", Frequency(min_count=0), counted(keys)))).scrape()
    assert {s.labels["key"] for s in scrape.series("sketchwatch_frequency")} == set(keys)


def test_a_key_that_left_the_snapshot_has_no_series(serve):
    published = published_of(view("keys", Frequency(min_count=0), counted(["old"])))
    client = serve(published)
    assert client.scrape().value("sketchwatch_frequency", key="old") == 1
    published.publish(Snapshot((view("keys", Frequency(min_count=0), counted(["new"])),)))
    assert [s.labels["key"] for s in client.scrape().series("sketchwatch_frequency")] == ["new"]


def test_counters_that_alerts_watch_start_at_zero(serve):
    metrics = IngestMetrics(lag={("requests", 3): 1})
    scrape = serve(
        published_of(view("keys", Frequency(min_count=0), counted([])), metrics=metrics)
    ).scrape()
    assert scrape.value("sketchwatch_records_total") == 0
    assert scrape.value("sketchwatch_records_skipped_total", reason="malformed") == 0
    assert scrape.value("sketchwatch_offsets_lost_total", partition=3) == 0


def test_a_process_that_only_serves_reports_no_ingestion(serve):
    scrape = serve(published_of(view("keys", Frequency(min_count=0), counted(["a"])))).scrape()
    assert scrape.value("sketchwatch_volume") == 1
    assert not any(scrape.series(declared.full_name) for declared in catalog.OF_INGESTION)


def test_prometheus_takes_each_hostile_key_as_a_series_of_its_own(serve, supervise, tmp_path):
    client = serve(published_of(view("keys", Frequency(min_count=0), counted(HOSTILE_KEYS))))
    text = client.scrape().text
    check_metrics(text)
    lines = [line for line in text.splitlines() if line.startswith("sketchwatch_frequency{")]
    assert len(lines) == len(HOSTILE_KEYS)
    assert all(line.isprintable() for line in lines)
    prometheus = supervise(Prometheus(tmp_path, [client.url.removeprefix("http://")])).start()
    expression = 'count(sketchwatch_frequency{key!=""})'
    wait_until_equal(lambda: prometheus.value(expression), len(HOSTILE_KEYS))
