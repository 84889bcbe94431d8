"""How the Schema Registry's troubles reach a stream."""

import logging
import ssl
import subprocess
from uuid import UUID

import pytest

from consumer.formats.avro import AvroFormat
from consumer.formats.registered import UNKNOWN_FOR_SECONDS, RegistryDecoder
from consumer.model.errors import UnavailableError
from consumer.model.skips import Skip
from tests.columns.records import Taken, batch_of, extractor_of, take
from tests.formats.registry import RegistryServer, prefix_of
from tests.rig.programs import require

FIRST = b"\0\0\0\0\1" + b"\2a"


def read(values, url, headers=None, **properties):
    return take("value", values, None, headers, format="avro", registry={"url": url} | properties)


def decode(decoder, values):
    return decoder.decode(values, batch_of(values))


@pytest.mark.parametrize("trouble", [500, 503, 429, 403, "hang"])
def test_an_outage_skips_nothing(registry, trouble):
    registry.add("events", '"string"')
    settings = {"url": registry.url, "timeout": 3 if trouble == "hang" else 30}
    extractor = extractor_of({"it": {"field": "value"}}, format="avro", registry=settings)
    if trouble == "hang":
        registry.awake.clear()
    else:
        registry.outage = trouble
    with pytest.raises(UnavailableError, match="Schema Registry"):
        extractor.extract(batch_of([FIRST]))
    registry.outage = None
    registry.awake.set()
    assert Taken(extractor.extract(batch_of([FIRST]))).keys == ["a"]
    registry.outage = 503
    assert Taken(extractor.extract(batch_of([FIRST]))).keys == ["a"]


def test_a_stopped_registry_and_a_wrong_path_skip_nothing():
    with RegistryServer() as registry, pytest.raises(UnavailableError, match="HTTP 404"):
        read([FIRST], registry.url + "/wrong")
    with pytest.raises(UnavailableError, match="does not answer"):
        read([FIRST], registry.url)


def test_credentials_are_sent_and_never_shown(registry, caplog):
    caplog.set_level(logging.DEBUG)
    registry.add("events", '"string"')
    registry.login = "reader:right-word"
    assert read([FIRST], registry.url, **{"basic.auth.user.info": registry.login}).keys == ["a"]
    with pytest.raises(UnavailableError, match="refuses the credentials") as refusal:
        read([FIRST], registry.url.replace("//", "//reader:wrong-word@"))
    assert "-word" not in str(refusal.value) + caplog.text


def test_a_private_ca(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [require("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with RegistryServer(tls) as registry:
        registry.add("events", '"string"')
        assert read([FIRST], registry.url, **{"ssl.ca.location": str(certificate)}).keys == ["a"]
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            read([FIRST], registry.url)


def test_schemas_that_cannot_be_used_are_skips(registry):
    registry.add("events", '"string"')
    registry.knows_guids = False
    lost = [{"name": "Gone", "subject": "gone", "version": 1}]
    entries = [
        registry.add("other", "{}", "JSON"),
        registry.add("broken", '{"type": "nope"}'),
        registry.add("dangling", '"Gone"', references=lost),
    ]
    values = [
        b"\2a",
        *(prefix_of(each) + b"\2a" for each in entries),
        b"\0\xff\0\0\0",
        b"{}",
        FIRST,
    ]
    headers = [[("__value_schema_id", b"\1" + UUID(int=1).bytes)]] + [None] * 6
    taken = read(values, registry.url, headers)
    assert (taken.keys, taken.skips) == (["a"], {"unknown_schema": 5, "malformed": 1})


def test_a_header_decides_even_if_the_payload_looks_prefixed(registry):
    registry.add("events", '"string"')
    guid = UUID(registry.add("raw", '{"type": "fixed", "name": "Raw", "size": 7}')["guid"])
    headers = [None, [("__value_schema_id", b"\1" + guid.bytes)]]
    assert read([FIRST, FIRST], registry.url, headers).keys == ["a", r"\x00\x00\x00\x00\x01\x02a"]


def test_an_unknown_id_is_asked_for_again_only_after_a_while(registry):
    now = 0
    decoder = RegistryDecoder(AvroFormat([()]), {"url": registry.url}, "id", lambda: now)
    for _ in range(3):
        assert decode(decoder, [FIRST, FIRST]).faults == dict.fromkeys([0, 1], Skip.UNKNOWN_SCHEMA)
    assert registry.lookups == 1
    registry.add("events", '"string"')
    now += UNKNOWN_FOR_SECONDS
    assert decode(decoder, [FIRST]).documents == ["a"]


def test_a_batch_of_junk_ids_yields_to_the_caller_and_ends(registry):
    registry.add("events", '"string"')
    # Each answer takes a second, so the batch outlasts the memory of its first unknown id.
    decoder = RegistryDecoder(
        AvroFormat([()]), {"url": registry.url}, "id", lambda: registry.lookups
    )
    values = [b"\0" + number.to_bytes(4) for number in range(2, 2 * UNKNOWN_FOR_SECONDS)] + [FIRST]
    interruptions = 0
    while interruptions < len(values):
        try:
            assert decode(decoder, values).documents[-1] == "a"
            break
        except UnavailableError:
            interruptions += 1
    assert 0 < interruptions < len(values) == registry.lookups
