"""Registries that differ: in contexts, in what they make of a subject, and in their Protobuf."""

import json
import tempfile
from dataclasses import replace

import pytest

from consumer.runtime import UnavailableError
from tests.support.records import Taken, answered, batch_of, extractor_of, take
from tests.support.schema_registry import prefix_of
from tests.support.writers import avro_record

TWO_STRINGS = b"\2a\2b"
USER_FIRST = json.dumps(avro_record("shop.Pair", user="string", other="string"))
USER_SECOND = json.dumps(avro_record("shop.Pair", other="string", user="string"))
PAIR = [{"name": "shop.Pair", "subject": "pair", "version": 1}]
PROTO3 = 'syntax = "proto3"; '
MAP = PROTO3 + "message A { map<string, string> notes = 1; }"


def avro(registry, field, values, keys=None):
    formats = {"format": "avro", "key_format": "avro"}
    return take(field, values, keys, registry={"url": registry.url}, **formats)


def protobuf(registry, field, entry, body):
    values = [prefix_of(entry) + b"\0" + body]
    return take(field, values, format="protobuf", registry={"url": registry.url})


def test_one_id_in_several_contexts(registry):
    prefix = prefix_of(registry.add("home-value", USER_FIRST))
    assert prefix_of(registry.add(":.eu:linked-value", USER_SECOND)) == prefix
    later = prefix_of(registry.add(":.eu:linked-value", json.dumps(avro_record(user="string"))))
    extractor = extractor_of(
        {"it": {"field": "value.user"}}, format="avro", registry={"url": registry.url}
    )
    home, linked = ("home", prefix + TWO_STRINGS, "a"), ("linked", prefix + TWO_STRINGS, "b")
    only_linked = ("linked", later + b"\2c", "c")
    for records in ([home], [linked], [home, linked, home], [only_linked, home, linked]):
        topics, values, expected = map(list, zip(*records, strict=True))
        batch = replace(batch_of(values), topics=topics)
        assert Taken(answered(extractor.extract, batch)).keys == expected
    assert len(registry.requests) == 3


def test_keys_have_a_subject_of_their_own(registry):
    record = prefix_of(registry.add(":.a:orders-key", USER_FIRST)) + TWO_STRINGS
    registry.add(":.b:orders-value", USER_SECOND)
    taken = avro(registry, {"field": "key.user", "by": {"v": "value.user"}}, [record], [record])
    assert (taken.keys, taken.by) == (["a"], [["b"]])


@pytest.mark.parametrize("on_subject", [None, "unnamed"])
@pytest.mark.parametrize(("subject", "expected"), [("pair", "b"), (":.us:pair", "a")])
def test_references_stay_in_their_context_unless_they_name_one(
    registry, on_subject, subject, expected
):
    registry.on_subject = on_subject
    registry.add("pair", json.dumps(avro_record("shop.Pair", x="string", y="string")))
    registry.add(":.eu:pair", USER_SECOND)
    registry.add(":.us:pair", USER_FIRST)
    references = [PAIR[0] | {"subject": subject}]
    entry = registry.add(":.eu:orders-value", '"shop.Pair"', references=references)
    assert avro(registry, "value.user", [prefix_of(entry) + TWO_STRINGS]).keys == [expected]


@pytest.mark.parametrize("on_subject", [None, "ignore", "require", 400, 403, 404, 422])
def test_a_subject_named_after_the_record_is_still_found(registry, on_subject):
    registry.on_subject = on_subject
    registry.add("pair", USER_FIRST)
    entry = registry.add("shop.Order", '"shop.Pair"', references=PAIR)
    taken = avro(registry, "value.user", [prefix_of(entry) + TWO_STRINGS, b"\0\0\0\0\x09"])
    assert (taken.keys, taken.skips) == (["a"], {"unknown_schema": 1})


@pytest.mark.parametrize("status", [429, 500])
def test_a_passing_failure_does_not_lead_to_the_default_context(registry, status):
    registry.on_subject = status
    record = prefix_of(registry.add("other-value", USER_FIRST)) + TWO_STRINGS
    with pytest.raises(UnavailableError, match=f"HTTP {status}"):
        avro(registry, "value.user", [record])


@pytest.mark.parametrize(
    ("schema", "field", "body"),
    [
        (PROTO3 + "message A { optional string user = 1; }", "value.user", b"\n\3ann"),
        (MAP, "value.notes.k", b"\n\x08\n\1k\x12\3ann"),
        (PROTO3 + 'import "b.proto"; message A { B b = 1; }', "value.b.user", b"\n\5\n\3ann"),
    ],
    ids=["optional", "map", "reference"],
)
def test_protobuf_from_karapace(registry, schema, field, body):
    registry.karapace, registry.on_subject = True, "ignore"
    registry.add("b", PROTO3 + "message B { string user = 1; }", "PROTOBUF")
    references = [{"name": "b.proto", "subject": "b", "version": 1}] * ("import" in schema)
    entry = registry.add("orders-value", schema, "PROTOBUF", references)
    assert protobuf(registry, field, entry, body).keys == ["ann"]


def test_text_that_protoc_refuses_is_read_from_its_descriptor(registry):
    """Confluent's server is more lenient: it knows its own options without an import."""
    text = PROTO3 + 'message A { string user = 1 [(confluent.field_meta) = {doc: "Who"}]; }'
    source = PROTO3 + "message A { string user = 1; }"
    entry = registry.add("orders-value", text, "PROTOBUF", source=source)
    assert protobuf(registry, "value.user", entry, b"\n\3ann").keys == ["ann"]


def test_no_record_is_skipped_for_want_of_a_temporary_folder(registry, monkeypatch, tmp_path):
    entry = registry.add("orders-value", MAP, "PROTOBUF")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(UnavailableError, match="could not be compiled: No such file"):
        protobuf(registry, "value.notes.k", entry, b"")
