"""`sketchwatch explain`, on Kafka in memory."""

import gzip
import json
from pathlib import Path

import pytest
import yaml

from consumer.cli.demo import FLOODER, SCANNER, Shop
from consumer.runtime import MINUTE, SECOND, UnavailableError, UsageError
from consumer.survey.sample import SAMPLE_BYTES
from tests.support.rig.waiting import free_port
from tests.support.service import record


@pytest.fixture
def explain(sketchwatch, memory):
    memory.create_topic(3, name="t")

    def run(key, *flags, more=None, stream=None, streams=None, schema_registry=None, **sketch):
        sketches = {"s": {"type": "frequency", **sketch}, **(more or {})}
        config = {"kafka": {"bootstrap.servers": "memory:9092"}, "secret": "a secret"}
        config["streams"] = {"web": {"topics": "t", "sketches": sketches, **(stream or {})}}
        config["streams"] |= streams or {}
        config |= {"schema_registry": schema_registry} if schema_registry else {}
        Path("c.yaml").write_text(yaml.safe_dump(config))
        return sketchwatch("explain", "-c", "c.yaml", "--sketch", "s", "--key", key, *flags)

    return run


@pytest.fixture(scope="module")
def timed():
    """Gives a minute of the demo's requests, each with its second. The flood is new in it."""
    shop = Shop()
    every = [(second, hit) for second in range(-40, 20) for hit in shop.during(second)]
    return [(at, hit) for at, hit in every if at >= 0 or hit.visitor.ip != FLOODER]


@pytest.fixture
def hits(memory, timed):
    start = memory.clock.now - 20 * SECOND
    memory.produce(
        "t",
        [record(hit.visitor.ip, hit.value, timestamp=start + at * SECOND) for at, hit in timed],
    )
    return [hit for _, hit in timed]


def shares(told):
    return {each["field"]: each["value"] for each in told["findings"] if "value" in each}


def test_the_flooder_is_at_the_login_page(explain, memory, hits):
    told = explain(FLOODER, "--json", field="value.ip", weight="value.bytes", by="value.status")
    own = [hit for hit in hits if hit.visitor.ip == FLOODER]
    assert (told["count"], told["total"]) == (len(own), len(hits))
    assert told["weight"] == sum(hit.size for hit in own)
    assert told["groups"] == [{"labels": {"status": "429"}, "count": len(own)}]
    assert sum(each["count"] for each in told["partitions"]) == len(own)
    assert sum(told["course"]["key"][-3:]) == len(own)
    first = told["findings"][0]
    assert (first["field"], first["value"], first["key"]) == ("value.path", "/login", 1)
    logins = sum(hit.path == "/login" for hit in hits) - len(own)
    assert first["others"] == pytest.approx(logins / (len(hits) - len(own)), abs=0.02)
    assert "key" not in shares(told)
    for place in told["examples"]:
        stored = memory.topics["t"].logs[place["partition"]].records[place["offset"]]
        assert stored.key == FLOODER.encode()


def test_the_scanner_has_no_favourite_path(explain, hits):
    lines = explain(SCANNER).splitlines()
    first = lines[lines.index("What sets it apart, judged by a sample:") + 1]
    assert first.split()[0] == "value.path"
    assert "different values" in first
    assert "kcat -C -b memory:9092 -t t -p " in lines[-1]


def test_an_ordinary_client_has_no_telling_path_or_size(explain, hits):
    ip = next(hit.visitor.ip for hit in hits if hit.visitor.user == "user-0")
    found = {each["field"] for each in explain(ip, "--json")["findings"]}
    assert {"value.user"} <= found <= {f"value.{n}" for n in ("user", "device", "region", "status")}


def test_only_the_time_range_and_what_the_sketch_counts(explain, memory):
    def at(minutes, count, status=500):
        return [
            record("k", {"status": status}, timestamp=memory.clock.now - minutes * MINUTE)
        ] * count

    # A record from a clock that runs ahead must not end the reading.
    memory.produce("t", at(60, 3) + at(0, 3) + at(30, 5) + at(30, 3, 200) + at(1, 6) + at(25, 2))
    told = explain("k", "--json", "--since=40m", "--until=20m", where={"value.status": 500})
    assert (told["count"], told["skipped"]) == (7, {"filtered": 3})
    assert "is not among the 9" in explain("other")


def test_elements_of_lists_are_compared_and_not_whole_records(explain, memory):
    items = [{"sku": "a", "size": "XL"}, {"sku": "b", "size": "S"}, {"sku": "c", "size": "S"}]
    memory.produce("t", [record(value={"items": items, "tags": ["x", "y"]})] * 30)
    told = explain("a", "--json", field="value.items[*].sku")
    assert (told["count"], told["total"]) == (30, 90)
    assert shares(told) == {"value.items[*].size": "XL"}


@pytest.mark.parametrize(
    ("key", "settings"),
    [
        ("ann@example.org", {}),
        ("/reset?token=0f9e8d7c6b5a", {}),
        ("ann", {"redact": True}),
        ("0123456789abcdef01234567", {"redact": True}),
        ("tab\there \\x41", {}),
        ("long" * 100, {}),
        ("\x01" * 100, {}),
        ("", {}),
        ("198.51.100.7", {"prefix": 24}),
        ("ann", {"field": ["key", "topic"]}),
    ],
    ids=lambda each: repr(each)[:20],
)
def test_a_key_is_found_by_the_label_that_it_is_shown_with(
    explain, sketchwatch, memory, key, settings
):
    memory.produce("t", [record(key)] * 5 + [record("10.0.0.1")] * 2)
    explain("10.0.0.1", **settings)
    label = sketchwatch("scan", "-c", "c.yaml", "--since=1h", "--json")["results"][0]["top"][0][
        "key"
    ]
    told = explain(label, "--json", **settings)
    assert (told["key"], told["count"]) == (label, 5)
    if key.isprintable() and "field" not in settings:
        assert explain(key, "--json", **settings) == told


def test_what_is_redacted_or_private_shows_through_no_field(explain, memory):
    def login(name, path):
        value = {
            "who": name,
            "roles": {name: "admin"},
            "line": f"Hello {name.upper()}",
            "path": path,
            "team": f"{name}'s"[::-1],
        }
        return record(
            name, value | {"phone": f"0170{len(name)}", "via": f"{path}?token=abcdefgh12"}
        )

    memory.produce("t", [login("carol", "/login")] * 20 + [login("bob", "/home")] * 20)
    more = {"teams": {"type": "cardinality", "field": "value.team", "redact": True}}
    text = explain("carol", field="value.who", redact=True, more=more)
    assert "100% /login, against 0%" in text
    assert [word for word in ("carol", "lorac", "01705", "abcdefgh") if word in text.lower()] == []
    assert "/login" not in explain("carol", "--redact", field="value.who")


def test_what_a_stream_of_another_format_redacts_is_hidden_too(explain, memory):
    memory.produce("t", [record("k", {"who": "carol"})] * 20 + [record("j", {"who": "bob"})] * 20)
    sketches = {"names": {"type": "frequency", "field": "value.name", "redact": True}}
    lines = {"topics": "t", "format": "text", "pattern": ': "(?P<name>.*)"', "sketches": sketches}
    assert "100% (redacted)" in explain("k", streams={"lines": lines})
    assert "100% carol" in explain("k", streams={"lines": lines | {"topics": "elsewhere"}})


def test_nothing_is_told_while_the_registry_of_a_redacting_stream_is_away(
    explain, memory, monkeypatch
):
    monkeypatch.setattr("consumer.extract.extractor._REGISTRY_TIMEOUT_SECONDS", 0)
    memory.produce("t", [{"key": "k", "value": b"\0\0\0\0\1\x0acarol"}] * 20)
    sketches = {"names": {"type": "frequency", "field": "value.name", "redact": True}}
    streams = {"avro": {"topics": "t", "format": "avro", "sketches": sketches}}
    with pytest.raises(UnavailableError, match="Schema Registry"):
        explain("k", streams=streams, schema_registry={"url": f"http://127.0.0.1:{free_port()}"})


def test_a_key_that_is_no_text_can_be_typed_as_it_is(explain, memory):
    memory.produce("t", [record(b"a\xff")])
    assert explain("a\udcff", "--json").items() >= {"key": r"a\xff", "count": 1}.items()


def test_text_from_records_cannot_act_on_the_terminal(explain, memory):
    memory.produce(
        "t", [record("k", {"agent": "\x1b[2J"})] * 20 + [record("j", {"agent": "a"})] * 20
    )
    assert r"100% \x1b[2J" in explain("k")


def test_large_records_are_sampled_and_still_counted_exactly(explain, memory):
    large = [{"key": "k", "value": json.dumps("x" * (SAMPLE_BYTES // 10))}]
    memory.produce("t", large * 4)
    assert explain("k", "--json").items() >= {"count": 4, "sampled": False}.items()
    memory.produce("t", large * 2)
    assert explain("k", "--json").items() >= {"count": 6, "sampled": True}.items()


def test_a_sample_is_limited_by_what_it_unpacks_to(explain, memory):
    packed = gzip.compress(json.dumps({"user": "k", "pad": "x" * (SAMPLE_BYTES // 10)}).encode())
    memory.produce("t", [{"value": packed}] * 6)
    told = explain("k", "--json", field="value | gzip | .user")
    assert (told["count"], told["sampled"]) == (6, True)


@pytest.mark.parametrize("settings", [{}, {"redact": True}])
def test_a_backslash_in_a_key_is_no_escape(explain, memory, settings):
    memory.produce("t", [record(r"C:\buildd")] * 2 + [record(r"C:\build\x64")] * 3)
    assert explain(r"C:\build\x64", "--json", **settings)["count"] == 3


@pytest.mark.parametrize(
    "by", ["value.group", ["value.group", "topic"], {"first": ["value.none", "value.group"]}]
)
def test_every_group_is_named_by_its_label(explain, memory, by):
    groups = ["a", " a ", "a=b", "=a", "", None, "__none__", "__other__", "1", "1.0", "null"]
    groups += ["\x01", r"\x01", "ann@example.org", "long" * 100, "\x01" * 100]
    for count, group in enumerate(groups, 1):
        memory.produce(
            "t", [record("k", {"group": group})] * count + [record("j", {"group": group})]
        )
    shown = explain("k", "--json", by={"g": by})["groups"]
    assert len(shown) == len(groups)
    for each in shown:
        told = explain("k", "--json", f"--where=g={each['labels']['g']}", by={"g": by})
        assert (told["count"], told["total"]) == (each["count"], each["count"] + 1)


def test_a_key_is_compared_only_within_what_where_picks(explain, memory):
    def of(key, region, path, count):
        return [record(key, {"region": region, "path": path})] * count

    memory.produce(
        "t", of("k", "eu", "/a", 80) + of("j", "eu", "/b", 20) + of("j", "us", "/a", 900)
    )
    for where in ("region=eu", "value.region=eu", "value.region~^e"):
        told = explain("k", "--json", "--where", where, "--where=topic=t", by="value.region")
        assert (told["count"], told["total"]) == (80, 100)
        assert shares(told) == {"value.path": "/a"}
    with pytest.raises(UsageError, match=r"--where.*has no parts"):
        explain("k", "--where", "key.part=1")


def test_a_partition_is_told_by_its_keys_and_fields(explain, sketchwatch, memory):
    def on(partition, keys, build):
        return [record(key, {"build": build}) | {"partition": partition} for key in keys]

    memory.produce("t", on(1, ["hot"] * 60 + [None] * 30 + ["a"] * 10, "new"))
    memory.produce("t", on(0, map(str, range(50)), "old"))
    told = explain("1", "--json", "--where=topic=t", field="partition", by="topic")
    assert [tuple(each.values()) for each in told["record_keys"]] == [
        ("hot", 0.6),
        ("__none__", 0.3),
        ("a", 0.1),
    ]
    assert shares(told)["value.build"] == "new"
    flags = ("explain", "-b", "memory:9092", "-t", "t", "--partition=1")
    assert "60%  hot" in sketchwatch(*flags)
    assert "hot" not in sketchwatch(*flags, "--redact")


UNPACKS = {"builds": {"type": "frequency", "field": "value | gzip | .build"}}


def test_a_partitions_records_are_unwrapped_as_the_sketches_do(explain, sketchwatch, memory):
    for partition, build in enumerate([b'{"build": "old"}', b'{"build": "new"}']):
        memory.produce("t", [{"value": gzip.compress(build), "partition": partition}] * 20)
    by_sketch = explain("1", "--json", field="partition", more=UNPACKS)
    by_flag = sketchwatch("explain", "-c", "c.yaml", "--partition=1", "--json")
    assert shares(by_flag) == shares(by_sketch) == {"value | gzip | .build": "new"}


def test_a_sketch_counts_as_it_does_beside_the_streams_others(explain, memory):
    memory.produce("t", [{"key": "k", "value": gzip.compress(b"{}\n{}\n{}\n{bad")}])
    settings = {"more": UNPACKS, "stream": {"split": "lines"}}
    assert explain("k", "--json", **settings)["count"] == 4
    assert explain("malformed", "--json", field="decode_error", **settings)["count"] == 1


def test_a_sketch_may_read_the_delay(explain, memory):
    now = memory.clock.now
    memory.produce("t", [record("k", {"at": now - n * MINUTE}, timestamp=now) for n in range(5)])
    told = explain("k", "--json", where={"delay": {"gt": 90}}, stream={"time": "value.at"})
    assert told["count"] == 3


def test_a_wrong_sketch_is_explained(explain):
    with pytest.raises(UsageError, match="no keys"):
        explain("k", type="quantile", field="value.ms")
    with pytest.raises(UsageError, match="counts networks"):
        explain("k", prefix=24)
    with pytest.raises(UsageError, match="Choose s"):
        explain("k", "--sketch", "nope")


@pytest.mark.parametrize(
    ("weight", "line"),
    [({}, "75%, against 10%"), ({"weight": "value.status"}, "88%, against 22%")],
)
def test_a_ratio_sketch_gives_the_keys_ratio_beside_the_others(explain, memory, weight, line):
    statuses = [("a", 500)] * 3 + [("a", 200), ("b", 500)] + [("b", 200)] * 9
    at = memory.clock.now - SECOND
    memory.produce("t", [record(key, {"status": s}, timestamp=at) for key, s in statuses])
    told = explain("a", type="ratio", when={"value.status": 500}, **weight)
    assert f"Ratio: {line} for the others" in told
