"""How the Schema Registry's troubles reach a stream."""

import json
import logging
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from types import SimpleNamespace
from uuid import UUID

import pytest

from consumer.columns.column import CODES
from consumer.formats.avro import AvroDecoder
from consumer.formats.decoder import DecoderSpec
from consumer.formats.registry import UNKNOWN_FOR_SECONDS
from consumer.records import Skip
from consumer.runtime import PendingError, UnavailableError
from tests.support.records import Taken, answered, batch_of, extractor_of, hints, take
from tests.support.rig.programs import require
from tests.support.rig.waiting import wait_for
from tests.support.schema_registry import RegistryServer, prefix_of
from tests.support.writers import avro_record

pytestmark = pytest.mark.server

FIRST = b"\0\0\0\0\1" + b"\2a"


def read(values, url, headers=None, **properties):
    return take("value", values, None, headers, format="avro", registry={"url": url} | properties)


def decoder_of(registry, monkeypatch, clock):
    monkeypatch.setattr("consumer.formats.registry.time", SimpleNamespace(monotonic=clock))
    return AvroDecoder(DecoderSpec("value", [()], registry={"url": registry.url}))


def decode(decoder, values):
    return answered(decoder.decode, values, batch_of(values))


def extracting(url, **properties):
    """A call that takes FIRST through one extractor, and gives its keys."""
    settings = {"url": url} | properties
    extractor = extractor_of({"it": {"field": "value"}}, format="avro", registry=settings)
    return lambda: Taken(extractor.extract(batch_of([FIRST]))).keys


def recovered(extract):
    def keys():
        with suppress(UnavailableError):
            return extract()

    return wait_for(keys)


@pytest.mark.parametrize("status", [500, 503, 429, 403])
def test_an_outage_skips_nothing(registry, monkeypatch, status):
    monkeypatch.setattr("consumer.runtime.PAUSE_SECONDS", 0)
    registry.add("events", '"string"')
    extract = extracting(registry.url)
    registry.outage = status
    with pytest.raises(UnavailableError, match=f"Schema Registry .*HTTP {status}"):
        answered(extract)
    registry.outage = None
    assert recovered(extract) == ["a"]
    registry.outage = 503
    assert extract() == ["a"]


def test_retries_do_not_reach_a_registry_that_is_busy_or_has_just_failed(registry, monkeypatch):
    monkeypatch.setattr("consumer.runtime.PAUSE_SECONDS", 3600)
    extract = extracting(registry.url, timeout=3600)
    registry.awake.clear()
    registry.outage = 503
    for _ in range(20):
        with pytest.raises(PendingError, match="Schema Registry has not answered yet"):
            extract()
    registry.awake.set()
    for _ in range(20):
        with pytest.raises(UnavailableError, match="HTTP 503"):
            answered(extract)
    assert len(registry.requests) == 1


@pytest.mark.parametrize("part", ["head", "body"])
def test_an_answer_that_drips_is_cut_off(registry, part):
    registry.add("events", '"string"')
    registry.drip = part
    extract = extracting(registry.url, timeout=1.5)
    with pytest.raises(UnavailableError, match="Schema Registry gave no full answer"):
        answered(extract)
    registry.drip = None
    assert recovered(extract) == ["a"]
    wait_for(lambda: not registry.dripping)


def test_a_second_address_stands_in_for_one_that_drips(registry):
    registry.add("events", '"string"')
    with RegistryServer() as first:
        first.drip = "body"
        assert recovered(extracting([first.url, registry.url], timeout=1.5)) == ["a"]


def test_a_token_endpoint_that_drips_is_cut_off(registry):
    registry.add("events", '"string"')
    with RegistryServer() as provider:
        provider.drip = "body"
        login = dict.fromkeys(["client.id", "client.secret", "scope", "logical.cluster"], "x")
        login |= {"credentials.source": "OAUTHBEARER", "identity.pool.id": "x"}
        login |= {"issuer.endpoint.url": provider.url + "/token"}
        bearer = {f"bearer.auth.{name}": value for name, value in login.items()}
        extract = extracting(registry.url, timeout=1.5, **bearer)
        with pytest.raises(UnavailableError, match="token endpoint gave no full answer"):
            answered(extract)
        provider.drip = None
        assert recovered(extract) == ["a"]


def test_a_resolver_that_hangs_holds_one_daemon_thread(registry, monkeypatch):
    registry.add("events", '"string"')
    resolve, release, threads = socket.getaddrinfo, threading.Event(), []

    def hang(_, *arguments, **options):
        threads.append(threading.current_thread())
        release.wait()
        return resolve("127.0.0.1", *arguments, **options)

    monkeypatch.setattr("consumer.runtime.PAUSE_SECONDS", 0)
    monkeypatch.setattr(socket, "getaddrinfo", hang)
    extract = extracting(registry.url.replace("127.0.0.1", "localhost"), timeout=1.5)
    try:
        for _ in range(3):
            with pytest.raises(UnavailableError, match="gave no full answer"):
                answered(extract)
        assert [thread.daemon for thread in threads] == [True]
    finally:
        release.set()
    assert recovered(extract) == ["a"]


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


def test_an_unknown_id_is_asked_for_again_only_after_a_while(registry, monkeypatch):
    now = 0
    decoder = decoder_of(registry, monkeypatch, lambda: now)
    for _ in range(3):
        assert decode(decoder, [FIRST, FIRST]).faults.tolist() == [CODES[Skip.UNKNOWN_SCHEMA]] * 2
    assert len(registry.requests) == 2  # with the subject, and without
    registry.add("events", '"string"')
    now += UNKNOWN_FOR_SECONDS
    assert decode(decoder, [FIRST]).values == ["a"]


def test_a_batch_of_junk_ids_ends(registry, monkeypatch):
    registry.add("events", '"string"')
    registry.delay = 0.005
    # Each answer takes a second, so the batch outlasts the memory of its first unknown id.
    decoder = decoder_of(registry, monkeypatch, lambda: len(registry.requests))
    junk = [b"\0" + number.to_bytes(4) for number in range(2, 2 * UNKNOWN_FOR_SECONDS)]
    assert decode(decoder, [*junk, FIRST]).values[-1] == "a"
    assert len(registry.requests) == 2 * len(junk) + 1


def test_advice_needs_no_second_look_up(registry):
    registry.add("events", json.dumps(avro_record(user="string")))
    sketches = {"it": {"field": "value.usr"}}
    extractor = extractor_of(sketches, format="avro", registry={"url": registry.url})
    answered(extractor.extract, batch_of([FIRST]))
    registry.awake.clear()
    assert "are: user" in hints(extractor, batch_of([FIRST]))[0]
