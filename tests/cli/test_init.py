"""`sketchwatch init`: each file that it drafts is run, unedited, over the whole topic."""

import base64
import gzip
import json
import random
import uuid
from pathlib import Path

import pytest
import yaml
from confluent_kafka.schema_registry import Schema

from consumer.runtime import UsageError
from tests.support.drafts import RECORDS, leader, medians, requests, sketches, skewed
from tests.support.schema_registry import RegistryServer
from tests.support.writers import avro_bytes, avro_record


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
    assert sketches(text)["errors"]["field"].endswith(".tenant")
    found = sketches(text)
    assert leaders["top_networks"] == ("10.0.0.0/24", RECORDS)
    assert found["scanners"]["of"].endswith(".path")
    assert found["latency_ms_quantiles"]["by"]["path"].endswith(".path | route")
    assert found["bytes_by_forwarded_for"]["weight"].endswith(".bytes")
    assert found["duplicates"]["field"].endswith(".id")
    assert ".ts: times" in text
    assert "The records have no keys" in text


@pytest.mark.parametrize(
    ("value", "may_skip"),
    [
        (lambda n, ms: {"took_ms": -1 if n % 3 else ms}, ["filtered"]),
        (lambda n, ms: {"took_ms": ms} if n % 7 else {}, ["missing"]),
        (lambda n, ms: {"took_ms": str(ms) if n % 3 else "-"}, ["missing"]),
        (lambda n, ms: {"upstream_time": f"{ms - 70}.000, 70.000" if n % 3 else f"{ms}.000"}, []),
        (lambda n, ms: {"uptime_s": n, "user_id": {"$numberLong": str(n)}, "latency": ms}, []),
    ],
    ids=["-1", "partly present", "dash", "several tries", "beside other numbers"],
)
def test_the_median_is_of_real_durations(drafted, sketchwatch, value, may_skip):
    drafted((json.dumps(value(n, n % 5 * 100 + 100)) for n in range(RECORDS)), may_skip=may_skip)
    assert medians(sketchwatch) == [pytest.approx(300, rel=0.02)]


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [("httpStatus", 200, 503), ("code", "404", "500"), ("outcome", "OK", "Failed")],
)
def test_the_tenant_with_most_errors_leads(drafted, field, good, bad):
    values = ({"org": org, field: bad if org == "o9" else good} for org in skewed("o", kinds=30))
    assert drafted(map(json.dumps, values))[1]["errors"] == ("o9", 1)


def test_a_status_needs_no_error_in_the_sample(drafted):
    text, _ = drafted(json.dumps({"org": org, "status": 200}) for org in skewed("o"))
    assert sketches(text)["errors"]["when"] == {"value.status": {"gte": 500}}


def test_ids_get_no_quantiles(drafted):
    ids = enumerate(skewed(""))
    values = ({"owner": {"$numberLong": id}, "shard_ref": n * 7} for n, id in ids)
    text, leaders = drafted(map(json.dumps, values))
    assert leaders == {"top_owner": leader(skewed(""))}
    assert "quantile" not in text


@pytest.mark.parametrize("has_schema", [True, False])
def test_a_decimal_is_no_key(drafted, sketchwatch, has_schema):
    decimal = {"field": "netFee", "type": "bytes", "parameters": {"scale": "3"}}
    schema = {"fields": [{"field": "after", "fields": [decimal]}]} if has_schema else {}
    fees = (base64.b64encode((1000 + n % 101 * 10).to_bytes(2)).decode() for n in range(RECORDS))
    changes = ({"before": None, "after": {"netFee": fee}, "op": "c"} for fee in fees)
    values = [json.dumps({"schema": schema, "payload": each}) for each in changes]
    tombstones = [{"key": None}] * 3  # the first records have no schema to read
    text, leaders = drafted([*tombstones, *values], may_skip=["tombstone"])
    assert not leaders
    if has_schema:
        assert medians(sketchwatch) == [pytest.approx(1.5, rel=0.02)]
    else:
        assert "decimal(SCALE)" in text


def test_sampled_flows_are_not_added_up_across_rates(drafted):
    ips = enumerate(skewed("10.0.0.", kinds=200))
    flows = (
        {"src": f"{ip}:{n}", "dst_port": n, "samplingRate": 1000 ** (n % 2), "bytes": n}
        for n, ip in ips
    )
    text, leaders = drafted(map(json.dumps, flows))
    assert leaders["top_src"] == leader(skewed("10.0.0.", kinds=200))
    assert sketches(text)["bytes_by_src"]["by"] == {"sampling_rate": "value.samplingRate"}
    assert sketches(text)["scanners"]["of"] == "value.dst_port"
    assert "multiply" in text


def test_the_record_key_is_listed_once_and_few_tenants_are_listed_too(drafted):
    pairs = zip(skewed("u"), skewed("w", 1, 20), strict=True)
    text, leaders = drafted(
        {"key": f"user:{user}", "value": json.dumps({"userId": user, "workspaceSlug": workspace})}
        for user, workspace in pairs
    )
    assert set(leaders) == {"top_user_id", "top_workspace_slug"}
    assert leaders["top_user_id"][0] == "user:u0"
    assert "distinct_user_id" in sketches(text)


def test_an_id_of_one_event_gets_duplicates_and_no_top_list(drafted):
    ids = (str(uuid.UUID(int=n * 7919**9)) for n in range(RECORDS))
    text, leaders = drafted({"key": id, "value": "{}"} for id in ids)
    assert not leaders
    assert sketches(text)["duplicates"]["field"] == "key"


def payments(name, resent):
    """Some are sent again, with a later time and the number of the attempt."""
    rng, sent = random.Random(1), []
    for n, shop in enumerate(skewed("s")):
        if sent and rng.random() < resent:
            yield rng.choice(sent) | {"ts": 10**12 + n, "attempt": 2}
        else:
            sent.append({name: f"p{n}", "shop": shop, "amount": n % 83})
            yield sent[-1] | {"ts": 10**12 + n, "attempt": 1}


@pytest.mark.parametrize(
    ("name", "resent", "is_key"),
    [("payment_ref", 0.15, False), ("txn", 0.04, False), ("delivery_id", 0.45, True)],
)
def test_an_id_that_is_sent_again_gets_duplicates_and_no_top_list(drafted, name, resent, is_key):
    text, leaders = drafted(
        {"key": each[name] if is_key else None, "value": json.dumps(each)}
        for each in payments(name, resent)
    )
    assert sketches(text)["duplicates"]["field"] == f"value.{name}"
    assert set(leaders) == {"top_shop"}


@pytest.mark.parametrize("others", [lambda n: {}, lambda n: {"quantity": n % 7}])
def test_a_key_of_many_values_is_not_taken_for_an_id_that_is_sent_again(drafted, others):
    skus = enumerate(random.Random(1).choices(range(3 * RECORDS), k=RECORDS))
    text, leaders = drafted(
        json.dumps({"sku_id": f"k{sku}", "ts": 10**12 + n, **others(n)}) for n, sku in skus
    )
    assert "top_sku_id" in leaders
    assert "duplicates" not in sketches(text)


def test_a_pattern_over_unlike_topics_goes_to_most_of_them(sketchwatch, memory):
    for name, field in (("a.1", "user"), ("a.2", "tenant"), ("a.3", "tenant")):
        memory.produce(memory.create_topic(name=name), (f'{{"{field}": {n}}}' for n in skewed("")))
    streams = yaml.safe_load(sketchwatch("init", "-b", "memory:9092", "-t", "^a"))["streams"]
    topics = [(each["topics"], each.get("exclude_topics")) for each in streams.values()]
    assert topics == [(["a.1"], None), (["^a"], ["a.1"])]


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
    assert sketches(text)["amount_quantiles"]["field"] == "value.amount"


def test_avro_in_a_dump(sketchwatch, avro):
    url, records = avro
    payloads = (each["value"].decode(errors="surrogateescape") for each in records)
    lines = (json.dumps({"topic": "t", "partition": 0, "payload": each}) for each in payloads)
    text = sketchwatch("init", "--kcat", "--schema-registry", url, "-", stdin="\n".join(lines))
    assert "top_customer" in sketches(text)
    assert yaml.safe_load(text)["schema_registry"] == {"url": url}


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
    assert leaders["top_user_id"] == leader(users)
    assert "user.id" in sketches(text)["errors"]["field"]
    assert {"top_service_name", "distinct_user_id"} <= set(sketches(text))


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
    of_records = [each for each in sketches(text).values() if each["field"] != "partition"]
    assert all(sketch["redact"] and "by" not in sketch for sketch in of_records)
    assert [word for word in ("example.org", "hunter", "491700", "pal") if word in text] == []


def test_topics_of_one_shape_share_a_stream(sketchwatch, memory):
    for name in ("api.eu", "api.us"):
        memory.produce(memory.create_topic(name=name), map(json.dumps, requests()[:100]))
    memory.produce(memory.create_topic(name="blobs"), [b"\xff\xfe\xfd"] * 5)
    memory.create_topic(name="empty")
    memory.create_topic(name="api.new")
    text = sketchwatch("init", "-b", "memory:9092", "-t", "^api", "-t", "blobs,empty")
    streams = yaml.safe_load(text)["streams"]
    topics = {name: stream["topics"] for name, stream in streams.items()}
    assert topics == {"api": ["^api"], "blobs": ["blobs"], "empty": ["empty"]}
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


def test_a_missing_topic_is_named(sketchwatch):
    with pytest.raises(UsageError, match="no topic nope"):
        sketchwatch("init", "-b", "memory:9092", "-t", "nope")
