"""A header name that is not UTF-8, which Kafka accepts and the Python client cannot send."""

import socket
import struct

from tests.support.service import config_for, now, settle


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def produce_with_header_named(name, bootstrap, topic):
    def sized(data):
        return bytes([2 * len(data)]) + data

    headers = b"\4" + sized(name) + sized(b"v") + sized(b"id") + sized(b"a")
    record = sized(b"\0\0\0" + sized(b"k") + sized(b"1") + headers)
    checked = struct.pack(">hiqqqhii", 0, 0, now(), now(), -1, -1, -1, 1) + record
    rest = struct.pack(">ibI", -1, 2, crc32c(checked)) + checked
    batch = struct.pack(">qi", 0, len(rest)) + rest
    request = struct.pack(">hhihhhiih", 0, 7, 1, -1, -1, -1, 5000, 1, len(topic)) + topic.encode()
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = bootstrap.rsplit(":", 1)
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        connection.recv(1000)


def test_it_costs_only_its_own_headers(kafka, service):
    topic = kafka.create_topic()
    for name in [b"good", b"caf\xe9"] * 20:
        produce_with_header_named(name, kafka.bootstrap, topic)
    config = config_for(kafka, topic, sketches={"ids": {"type": "frequency", "field": "header.id"}})
    config["streams"]["again"] = config["streams"]["s"] | {"topics": [topic, kafka.create_topic()]}
    scrape = settle(service(config))
    assert [s.value for s in scrape.series("sketchwatch_frequency", key="a")] == [20, 20]
    skips = scrape.series("sketchwatch_records_skipped_total", reason="missing")
    assert [skip.value for skip in skips] == [20, 20]
