"""What confluent-kafka's own serializers write, read back from a real broker."""

import json
from dataclasses import replace

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from consumer.extract.extractor import Extractor
from consumer.kafka.reader import RecentRecords
from tests.support.records import Taken, answered, config_of
from tests.support.writers import Item, Order, Ping, avro_record


def avro_writers(client, conf):
    client.register_schema(
        "customer", Schema(json.dumps(avro_record("shop.Customer", user="string")), "AVRO")
    )
    first = json.dumps(avro_record(user="string"))
    second = json.dumps(avro_record(customer="shop.Customer", user="string"))
    referring = Schema(second, "AVRO", [SchemaReference("shop.Customer", "customer", 1)])
    return [
        (AvroSerializer(client, first, conf=conf), {"user": "a"}),
        (AvroSerializer(client, referring, conf=conf), {"user": "b", "customer": {"user": "ann"}}),
        (AvroSerializer(client, first, conf=conf), {"user": ""}),  # one zero byte
    ]


def protobuf_writers(client, conf):
    messages = [Ping(user="a"), Order(user="b", customer={"user": "ann"}), Item()]
    return [(ProtobufSerializer(type(message), client, conf), message) for message in messages]


def json_writers(client, conf):
    serializer = JSONSerializer('{"title": "Event", "type": "object"}', client, conf=conf)
    data = [{"user": "a"}, {"user": "b", "customer": {"user": "ann"}}, {"user": ""}]
    return [(serializer, datum) for datum in data]


WRITERS = {"avro": avro_writers, "protobuf": protobuf_writers, "json": json_writers}
FRAMINGS = {
    "prefix": [prefix_schema_id_serializer],
    "header": [header_schema_id_serializer],
    "both": [header_schema_id_serializer, prefix_schema_id_serializer],
}


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("format", WRITERS)
def test_keys_and_values_decode(kafka, registry, format, framing):
    topic = kafka.create_topic()
    records = []
    for frame in FRAMINGS[framing]:
        conf = {"schema.id.serializer": frame, "subject.name.strategy.type": "TOPIC"}
        for serialize, datum in WRITERS[format](registry.client(), conf):
            headers = []
            key = serialize(datum, SerializationContext(topic, MessageField.KEY, headers))
            value = serialize(datum, SerializationContext(topic, MessageField.VALUE, headers))
            assert bool(headers) == (frame is header_schema_id_serializer)
            records.append({"key": key, "value": value, "headers": headers})
    kafka.produce(topic, [*records, {"value": None}])

    sketches = {
        "it": {"field": "key.user", "by": {"user": "value.user", "whose": "value.customer.user"}}
    }
    settings = {"topics": topic, "format": format, "key_format": format}
    config = config_of(sketches, {"url": registry.url}, **settings)
    config = replace(config, kafka={"bootstrap.servers": kafka.bootstrap})
    stream = config.streams[0]
    batch = RecentRecords(stream, config).last_of_each(100, 2**20)[topic]
    taken = Taken(answered(Extractor(stream, config).extract, batch))

    rounds = len(FRAMINGS[framing])
    assert taken.keys == taken.by[0] == ["a", "b", "__empty__"] * rounds
    assert taken.by[1] == ["__none__", "ann", "__none__"] * rounds
    assert taken.skips == {"tombstone": 1}
