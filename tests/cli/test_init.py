"""`sketchwatch init`: each file that it drafts is run, unedited, over the whole topic."""

import gzip
import json
import random
import uuid
from collections import Counter
from pathlib import Path

import pytest
import yaml
from confluent_kafka.schema_registry import Schema

from consumer.runtime import UsageError
from tests.support.schema_registry import RegistryServer
from tests.support.writers import avro_bytes, avro_record

RECORDS = 600


def skewed(prefix, seed=0, kinds=300):
    ranks = random.Random(seed).choices(
        range(kinds), [1 / (n + 1) for n in range(kinds)], k=RECORDS
    )
    return [f"{prefix}{rank}" for rank in ranks]


def leader(values):
    return Counter(values).most_common(1)[0]


@pytest.fixture
def drafted(sketchwatch, memory):
    """Gives the file, and the leader of each sketch with its count."""

    def run(records, *flags, may_skip=()):
        memory.produce(memory.create_topic(3, name="t"), records)
        text = sketchwatch("init", "-b", "memory:9092", "-t", "t", *flags)
        Path("t.yaml").write_text(text)
        assert "is valid" in sketchwatch("check", "-c", "t.yaml")
        scan = sketchwatch("scan", "-c", "t.yaml", "--since", "1h", "--json")
        assert {skip["reason"] for skip in scan["skipped"]} <= set(may_skip)
        assert sketchwatch.stderr == ""
        tops = ((each["sketch"], each["top"][0]) for each in scan["results"] if each.get("top"))
        return text, {name: (top["key"], top["estimate"]) for name, top in tops}

    return run


def sketches(text):
    [stream] = yaml.safe_load(text)["streams"].values()
    return stream["sketches"]


def requests():
    pairs = enumerate(zip(skewed("tenant-"), skewed("10.0.0.", 1, 200), strict=True))
    return [
        {
            "id": str(uuid.UUID(int=n * 7919**9)),
            "ts": 1_780_000_000_000 + n,
            "tenant": tenant,
            "forwardedFor": ip + ", 10.9.9.9" * (n % 2),
            "path": f"/users/{n}/orders" if n % 3 else "/health",
            "status": 500 if n % 10 == 0 else 200,
            "latencyMs": n % 97,
            "bytes": n % 89,
        }
        for n, (tenant, ip) in pairs
    ]


@pytest.mark.parametrize(
    "write",
    [
        json.dumps,
        lambda value: gzip.compress(json.dumps(value).encode()),
        lambda value: json.dumps({"message": json.dumps(value)}),
        lambda value: json.dumps({"schema": {"type": "struct"}, "payload": value}),
    ],
    ids=["plain", "gzip", "inside a string", "Connect"],
)
def test_requests(drafted, write):
    text, leaders = drafted(map(write, requests()))
    assert leaders["top_tenant"] == leader(skewed("tenant-"))
    assert leaders["top_forwarded_for"] == leader(skewed("10.0.0.", 1, 200))
    assert leaders["top_path"] == ("/users/{id}/orders", 400)
    assert leaders["top_status"] == ("200", 540)
    found = sketches(text)
    assert found["top_path"]["alerts"] == {"share": False}
    assert found["latency_ms_quantiles"]["by"]["path"].endswith(".path | route")
    assert found["bytes_by_forwarded_for"]["weight"].endswith(".bytes")
    assert found["duplicates"]["field"].endswith(".id")
    assert ".ts: times" in text
    assert "The records have no keys" in text


def test_access_logs(drafted):
    ips = skewed("192.0.2.", kinds=200)
    line = '{} - - [01/Jan/2026:10:00:00 +0000] "GET /a?page={} HTTP/1.1" 200 {} "-" "agent"'
    _, leaders = drafted(line.format(ip, n, n % 9 or "-") for n, ip in enumerate(ips))
    assert (leaders["top_ip"], leaders["top_path"]) == (leader(ips), ("/a", RECORDS))


def test_other_text(drafted):
    _, leaders = drafted(f"worker {n} has finished its job in {n % 7} s" for n in range(RECORDS))
    assert leaders == {"top_messages": ("worker N has finished its job in N s", RECORDS)}


@pytest.fixture
def avro():
    schema = avro_record(customer=["null", "string"], amount="double")
    with RegistryServer() as registry:
        id = registry.client().register_schema("t-value", Schema(json.dumps(schema), "AVRO"))
        data = ({"customer": name, "amount": n / 4} for n, name in enumerate(skewed("c")))
        values = (b"\0" + id.to_bytes(4) + avro_bytes(schema, datum) for datum in data)
        yield registry.url, [{"key": (n % 5).to_bytes(8), "value": v} for n, v in enumerate(values)]


def test_avro(drafted, avro):
    url, records = avro
    text, leaders = drafted(records, "--schema-registry", url)
    assert leaders["top_customer"] == leader(skewed("c"))
    assert leaders["top_keys"] == ("0", RECORDS / 5)
    assert sketches(text)["amount_by_customer"]["weight"] == "value.amount"


def test_avro_without_its_registry_still_counts_the_keys(drafted, avro):
    text, leaders = drafted(avro[1])
    assert "--schema-registry" in text
    assert leaders == {"top_keys": ("0", RECORDS / 5)}


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: {"schema": {}, "payload": data}])
def test_debezium(drafted, wrap):
    rows, customers, records = skewed("", 2), skewed("", 3), []
    for n, (id, customer) in enumerate(zip(rows, customers, strict=True)):
        row, op = {"id": int(id), "customer_id": int(customer)}, "d" if n % 20 == 0 else "u"
        change = {"before": row, "after": None if op == "d" else row, "op": op, "ts_ms": 10**12 + n}
        change["source"] = {"table": "orders", "lsn": n * 8, "txId": n // 3}
        key = json.dumps(wrap({"id": int(id)}))
        records += [{"key": key, "value": json.dumps(wrap(change))}, *[{"key": key}] * (op == "d")]
    text, leaders = drafted(records, may_skip=["tombstone"])
    assert leaders["top_customer_id"] == leader(customers)
    assert leaders["top_keys"][0] == leader(rows)[0]
    assert leaders["top_op"] == ("u", 570)
    assert "duplicates" not in sketches(text)
    assert "source" not in text


def attributes(**values):
    return [{"key": n.replace("_", "."), "value": {"stringValue": v}} for n, v in values.items()]


def test_opentelemetry(drafted):
    users = skewed("u")
    logs = [
        {
            "timeUnixNano": str(1_780_000_000 * 10**9 + n),
            "severityText": "ERROR" if n % 10 == 0 else "INFO",
            "body": {"stringValue": f"the request {n} has been handled"},
            "traceId": f"{n // 5:032x}",
            "attributes": attributes(user_id=user),
        }
        for n, user in enumerate(users)
    ]
    resources = [
        {
            "resource": {"attributes": attributes(service_name=f"service-{n % 30 // 10}")},
            "scopeLogs": [{"logRecords": logs[n : n + 10]}],
        }
        for n in range(0, RECORDS, 10)
    ]
    text, leaders = drafted(
        json.dumps({"resourceLogs": resources[n : n + 2]}) for n in range(0, 60, 2)
    )
    assert leaders == {"top_user_id": leader(users), "top_severity_text": ("INFO", 540)}
    assert list(sketches(text)["distinct_user_id"]["by"]) == ["service_name"]


def test_nothing_private_is_quoted_or_counted_in_clear(drafted):
    def record(n, name):
        value = {
            "user": f"{name}@example.org",
            "password": f"hunter{n % 7}",
            "mobile": f"491700{name[3:]:0>4}",
            "payment": ["4111 1111 1111 1111", "5500 0000 0000 0004"][n % 2],
            "friends": {f"pal{n % 90}": 1, f"{name}@example.org": 1},
        }
        return {"key": value["mobile"], "value": json.dumps(value)}

    login = ["security.protocol=SASL_SSL", "sasl.mechanism=PLAIN"]
    login += ["sasl.username=svc", "sasl.password=hunter2"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KAFKA_SASL_USERNAME", "svc")
        patch.setenv("KAFKA_SASL_PASSWORD", "hunter2")
        records = (record(*pair) for pair in enumerate(skewed("ann")))
        text, leaders = drafted(records, *(f"-X{each}" for each in login))
    assert set(leaders) == {"top_keys", "top_user"}
    assert all(sketch["redact"] and "by" not in sketch for sketch in sketches(text).values())
    assert [word for word in ("example.org", "hunter", "491700", "pal") if word in text] == []


def test_topics_of_one_shape_share_a_stream(sketchwatch, memory):
    for name in ("api.eu", "api.us"):
        memory.produce(memory.create_topic(name=name), map(json.dumps, requests()[:100]))
    memory.produce(memory.create_topic(name="blobs"), [b"\xff\xfe\xfd"] * 5)
    memory.create_topic(name="empty")
    text = sketchwatch("init", "-b", "memory:9092", "-t", "^api", "-t", "blobs,empty")
    streams = yaml.safe_load(text)["streams"]
    topics = {name: stream["topics"] for name, stream in streams.items()}
    assert topics == {"api": ["api.eu", "api.us"], "blobs": ["blobs"], "empty": ["empty"]}
    assert all("topic" in sketch["by"] for sketch in streams["api"]["sketches"].values())
    assert "empty: There are no records" in sketchwatch.stderr
    assert "blobs: The values were not read" in sketchwatch.stderr
    Path("all.yaml").write_text(text)
    assert "is valid" in sketchwatch("check", "-c", "all.yaml")


@pytest.mark.parametrize(
    "value",
    [
        {"pod": "a", "job": "b", "a.b": "c", "${x}": "d", "naïve name": "e", "#": "f", "": "g"},
        {"region": "a", "users": ["a", "b"], "items": [{"user": "a", "price": 1.5}], "x": [[1]]},
        [{"client": "a", "size": -1}],
        {"op": "a", "after": {"ip": "", "path": "/"}},
        {},
    ],
)
def test_odd_records_give_a_valid_file(drafted, value):
    written = json.dumps(value)
    varied = (written.replace(': "a"', f': "a{n % 4}"').replace("1.5", f"{n}.5") for n in range(60))
    assert sketches(drafted(varied)[0])


def test_a_file_stands_for_a_topic(sketchwatch):
    Path("api log.jsonl").write_text("\n".join(map(json.dumps, requests())))
    Path("c.yaml").write_text(sketchwatch("init", "api log.jsonl"))
    assert "tenant-0" in sketchwatch("scan", "-c", "c.yaml", "api log.jsonl")


def test_a_missing_topic_is_named(sketchwatch):
    with pytest.raises(UsageError, match="no topic nope"):
        sketchwatch("init", "-b", "memory:9092", "-t", "nope")
