"""State that a release wrote opens whole. The files under golden/ are never written again."""

import base64
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from consumer.config.load import load_text
from consumer.state import topic
from consumer.state.sqlite import Database
from consumer.web.documents import results_document
from consumer.windows.plan import plan_streams
from tests.support.memory_kafka import ManualClock, MemoryCluster
from tests.support.memory_kafka.service import Deployment
from tests.support.workbench import MINUTE, NOON, SECOND, SEED

GOLDEN = Path(__file__).parent / "golden"
VERSIONS = sorted(folder.name for folder in GOLDEN.iterdir())
TRAFFIC = [
    {
        "key": "hot" if n % 2 else f"key-{n}",
        "value": json.dumps(
            {"region": f"r{n % 3}", "kind": "abc"[n % 5 % 3], "bytes": n % 7, "path": f"/{n}"}
        ),
    }
    for n in range(1200)
]
"""The golden state holds this three times, the last by NOON + 4 minutes. Kafka no longer does."""


def settings_of(version):
    return yaml.safe_load((GOLDEN / version / "sketchwatch.yaml").read_text())


def golden_cluster():
    cluster = MemoryCluster(ManualClock(NOON + 4 * MINUTE + SECOND))
    cluster.id = "cluster"
    cluster.topics[cluster.create_topic(name="t")].id = "topic"
    return cluster


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture(params=["folder", "topic"])
def deployment(request, version, tmp_path, monkeypatch):
    cluster = golden_cluster()
    if version != "1":  # whose offset is 0
        cluster.produce("t", TRAFFIC * 3)
        cluster.delete_records("t", 3 * len(TRAFFIC))
    if request.param == "folder":
        shutil.copy(GOLDEN / version / "checkpoint.db", tmp_path)
    else:
        monkeypatch.setattr(topic, "_seed", lambda _: SEED)
        cluster.create_topic(1, {"cleanup.policy": "compact,delete", "retention.ms": -1}, "state")
        for line in (GOLDEN / version / "state-topic.jsonl").read_text().splitlines():
            key, value, process, chunks = json.loads(line)
            headers = {"process": process, "chunks": str(chunks)}
            cluster.produce(
                "state",
                [{"key": key, "value": value and base64.b64decode(value), "headers": headers}],
            )
    made = Deployment(cluster, tmp_path if request.param == "folder" else None)
    yield made
    made.stop()


def results(deployment):
    return results_document(deployment.nodes[0].published.snapshot.windows, None)["results"]


def hour(deployment, sketch):
    return next(r for r in results(deployment) if (r["sketch"], r["window"]) == (sketch, "1h"))


def test_it_reports_what_it_did_when_written(deployment, version):
    # So that the windows stay where they were.
    deployment.cluster.silent_brokers = {deployment.cluster.topics["t"].logs[0].leader}
    deployment.start(**settings_of(version))
    expected = json.loads((GOLDEN / version / "results.json").read_text())
    for found, stored in zip(results(deployment), expected, strict=True):
        assert {name: found[name] for name in stored} == stored
        assert found["complete"]


def test_new_records_join_the_stored_ones(deployment, version):
    deployment.start(**settings_of(version))
    before = {sketch: hour(deployment, sketch) for sketch in ("users", "devices", "scanners")}
    deployment.cluster.produce("t", TRAFFIC)
    deployment.run(4).stop()
    deployment.start()
    for sketch in ("keys", "accounts"):
        assert hour(deployment, sketch)["top"][0]["estimate"] == 2400
    assert hour(deployment, "users")["estimate"] == before["users"]["estimate"]
    assert hour(deployment, "devices")["estimate"] == before["devices"]["estimate"]
    assert hour(deployment, "scanners")["top"] == before["scanners"]["top"]
    assert all(result["complete"] for result in results(deployment))


def test_it_can_be_edited_like_any_other(deployment, version):
    settings = settings_of(version)
    deployment.start(**settings)
    stream = settings["streams"]["s"] | {"windows": ["1h", "6h"]}
    deployment.edit({"renamed": stream}, secret=settings["secret"])
    assert deployment.shows("1h", "keys") == (3600,)


def test_it_is_found_when_the_upgrade_comes_with_an_edit(deployment, version):
    settings = settings_of(version)
    deployment.cluster.create_topic(name="u")
    stream = settings["streams"]["s"] | {"topics": ["t", "u"]}
    stream["sketches"]["users"]["max_groups"] = 50
    deployment.start({"s": stream}, secret=settings["secret"])
    assert deployment.shows("1h", "keys") == deployment.shows("1h", "users") == (3600,)


@pytest.mark.parametrize("lands", [False, True])
def test_a_crash_at_the_first_checkpoint_after_an_upgrade_loses_nothing(
    tmp_path, monkeypatch, lands
):
    shutil.copy(GOLDEN / "1" / "checkpoint.db", tmp_path)
    deployment, write = Deployment(golden_cluster(), tmp_path), Database.write

    def cut_short(entries):
        yield from entries
        raise SystemExit

    def crash(database, entries):
        write(database, entries if lands else cut_short(entries))
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Database, "write", crash)
        deployment.start(**settings_of("1"))
    deployment.nodes[0].kill()
    with closing(sqlite3.connect(tmp_path / "checkpoint.db")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (1 + lands,)
    assert deployment.start().shows("1h", "keys") == (3600,)
    deployment.stop()


@pytest.mark.parametrize(
    ("test", "fingerprint"),
    [
        ("2.50", "d85fe6752a2a5b00"),
        ("1e6", "f114e57480e15bed"),
        ("1_000", "fcaab680ad552397"),
        ("'1e6'", "f114e57480e15bed"),
        ("${V}", "367e3a0a3e88da72"),
        ("{lt: 9223372036854775807}", "f3859744f1310bcf"),
        ("{gte: 200, lt: 400}", "6b42f7d38bc14910"),
        ("{exists: true}", "545b30efa0413d05"),
        ("{ne: [-5, a]}", "35b94ac63d3be917"),
    ],
)
def test_conditions_keep_their_fingerprints(monkeypatch, test, fingerprint):
    monkeypatch.setenv("V", "1.10")
    sketch = f"   x:\n    type: frequency\n    where:\n     value.n: {test}"
    config = load_text(f"streams:\n s:\n  sketches:\n{sketch}", needs_kafka=False)
    assert plan_streams(config, SEED)[0].sketches[0].id == fingerprint
