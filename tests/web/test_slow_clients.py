"""The client gives up after 8 seconds, sooner than the server's own timeouts would free it."""

import gzip
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from http.client import IncompleteRead
from urllib.request import urlopen

import pytest

from consumer.config.specs import HttpSpec
from consumer.types.frequency import Frequency
from consumer.web import server as limits
from consumer.web.routes import MAX_API_REQUESTS
from consumer.web.server import HttpServer
from tests.support.http_client import Client
from tests.support.published import counted, fully_published, published_of, view
from tests.support.rig.waiting import wait_until_equal

pytestmark = pytest.mark.server

CROWD = 40
LARGE = "/api/v1/results?top=1000"
SCRAPE = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def crowd():
    sockets = []

    def gather(client, count, sending):
        for _ in range(count):
            sockets.append(client.connect())
            sockets[-1].sendall(sending)
        return sockets

    yield gather
    for each in sockets:
        each.close()


def large_board():
    """Its scrape is larger than any socket buffer."""
    return published_of(view("keys", Frequency(), counted([f"{n:0190}" for n in range(12_000)])))


def is_served(client):
    return client.get("/healthz").status == client.get("/metrics").status == 200


@pytest.mark.parametrize(
    "sending",
    [b"", SCRAPE[:-2], b"GET /healthz HTTP/1.1\r\nContent-Length: 9\r\n\r\n", SCRAPE + b"GET"],
    ids=["nothing", "half a head", "no body", "half a second request"],
)
def test_stalled_requests_hold_no_thread(serve, crowd, sending):
    client = serve()
    assert is_served(client)
    threads = threading.active_count()
    crowd(client, CROWD, sending)
    assert is_served(client)
    assert threading.active_count() <= threads


@pytest.mark.parametrize("sending", [b"", b"\x16\x03\x01"])
def test_stalled_handshakes_hold_nobody_up(serve, crowd, tls, sending):
    client = serve(tls=tls)
    crowd(client, CROWD, sending)
    assert is_served(client)


def test_past_the_limit_the_oldest_idle_connection_goes(serve, crowd, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONNECTIONS", 20)
    client = serve()
    idle = crowd(client, 21, SCRAPE[:-2])
    with suppress(ConnectionResetError):
        assert idle[0].recv(1) == b""
    idle[-1].sendall(b"\r\n")
    assert idle[-1].recv(12) == b"HTTP/1.1 200"


def test_a_trickle_does_not_put_the_deadline_off(serve, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_SECONDS", 0.3)
    with serve().connect() as slow, pytest.raises(ConnectionError):
        for _ in range(200):
            slow.sendall(b"G")
            time.sleep(0.04)


def begin_answer(client, crowd):
    """A connection whose answer has begun to come, and is not read."""
    connection = crowd(client, 1, SCRAPE)[-1]
    connection.recv(1, socket.MSG_PEEK)
    return connection


def is_whole(connection):
    with suppress(ConnectionError):
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
        return f"Content-Length: {len(body)}\r\n".encode() in head
    return False


def test_a_probe_waits_for_no_client_that_does_not_read(serve, crowd):
    client = serve(large_board())
    stalled = [begin_answer(client, crowd) for _ in range(CROWD)]
    assert is_served(client)
    # Had any request needed to wait for one of them to be given up, that one would be cut short.
    assert all(map(is_whole, stalled))


def test_a_probe_does_not_wait_for_rendering(serve, crowd):
    published, release = fully_published(), threading.Event()
    published.snapshot.windows[0].each_result = lambda top: release.wait(30) and ()
    client = serve(published)
    crowd(client, CROWD, SCRAPE)
    try:
        assert client.get("/healthz").status == 200
    finally:
        release.set()


def test_unread_answers_hold_bounded_memory(serve, crowd, monkeypatch):
    published = large_board()
    client = serve(published)
    monkeypatch.setattr(limits, "MAX_UNSENT_BYTES", 2.5 * len(client.get("/metrics").body))
    stalled = []
    for _ in range(4):
        published.publish(replace(published.snapshot))
        stalled.append(begin_answer(client, crowd))
    assert list(map(is_whole, stalled)) == [False, False, True, True]


def test_past_the_limit_the_oldest_unread_answer_goes(serve, crowd, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONNECTIONS", 2)
    client = serve(large_board())
    stalled = [begin_answer(client, crowd) for _ in range(3)]
    assert list(map(is_whole, stalled)) == [False, True, True]


def test_an_unread_answer_is_given_up(serve, crowd, monkeypatch):
    client = serve(large_board())
    client.get("/metrics")
    monkeypatch.setattr(limits, "ANSWER_SECONDS", 0.3)
    stalled = crowd(client, 1, SCRAPE)[0]
    with pytest.raises(ConnectionError):
        for _ in range(200):
            stalled.sendall(b" ")
            time.sleep(0.04)


def test_a_flood_is_paced(serve, monkeypatch):
    monkeypatch.setattr(limits, "BURST", 0)
    monkeypatch.setattr(limits, "CONNECTIONS_A_SECOND", 20)
    started, client = time.monotonic(), serve()
    assert all(client.get("/healthz").status == 200 for _ in range(10))
    assert time.monotonic() - started >= 9 / 20


def test_a_busy_api_sheds_load_and_leaves_scrapes_alone(serve):
    published, release = fully_published(), threading.Event()
    published.snapshot.windows[0].query = lambda *_: release.wait(30) and None
    client, count = serve(published), CROWD
    with ThreadPoolExecutor(count) as pool:
        target = "/api/v1/query?sketch=clients&window=5m&key=a"
        asked = [pool.submit(client.get, target) for _ in range(count)]
        try:
            wait_until_equal(
                lambda: sum(each.done() for each in asked), count - MAX_API_REQUESTS, 7
            )
            assert {each.result().status for each in asked if each.done()} == {429}
            assert is_served(client)
        finally:
            release.set()


def many_groups():
    """Its results fill several chunks, and more than any socket buffer."""
    keys = counted([f"{n:0190}" for n in range(300)])
    groups = dict.fromkeys(map(str, range(CROWD)), keys)
    return published_of(view("keys", Frequency(), groups, by="app"))


def before_each_group(published, action):
    (window,) = published.snapshot.windows

    def each_result(top):
        for group in window.groups:
            action(group)
            yield group

    window.each_result = each_result


def test_a_large_answer_begins_before_it_is_all_rendered_and_comes_complete(serve):
    published, has_begun = many_groups(), threading.Event()
    before_each_group(published, lambda group: group.labels["app"] == "20" and has_begun.wait(30))
    client = serve(published)
    with urlopen(client.url + LARGE, timeout=8) as answer:
        start = answer.read(1000)
        has_begun.set()
        body = start + answer.read()
    assert [len(result["top"]) for result in json.loads(body)["results"]] == [300] * CROWD
    assert gzip.decompress(client.get(LARGE, headers={"Accept-Encoding": "gzip"}).body) == body


def test_a_large_answer_that_is_not_read_keeps_no_other_waiting(serve, crowd):
    client = serve(many_groups())
    (stalled,) = crowd(client, 1, SCRAPE.replace(b"/metrics", LARGE.encode()))
    stalled.recv(1)
    assert client.get("/api/v1/status").status == 200


def test_the_time_to_render_a_large_answer_is_not_held_against_the_client(serve, monkeypatch):
    published = many_groups()
    before_each_group(published, lambda group: int(group.labels["app"]) > 9 and time.sleep(0.05))
    monkeypatch.setattr(limits, "ANSWER_SECONDS", 1.4)
    assert len(serve(published).get(LARGE).json["results"]) == CROWD


def test_a_fault_gives_an_error_or_an_answer_that_is_plainly_cut_short(serve, caplog):
    published = many_groups()
    client = serve(published)
    before_each_group(published, lambda group: 1 / int(group.labels["app"]))
    answer = client.get(LARGE)
    assert (answer.status, answer.headers["Cache-Control"]) == (500, "no-store")
    assert "log has the cause" in answer.json["error"]
    before_each_group(published, lambda group: 1 / (int(group.labels["app"]) - 20))
    with pytest.raises(IncompleteRead):
        client.get(LARGE)
    assert "ZeroDivisionError" in caplog.text
    assert "top=" not in caplog.text


def test_oversized_requests_are_refused(serve):
    client = serve()
    long = "a" * limits.MAX_HEAD_BYTES
    with pytest.raises(ConnectionError):
        client.get("/healthz?" + long)
    with pytest.raises(ConnectionError):
        client.get("/healthz", headers={"Cookie": long})
    assert client.get("/healthz", headers={"Content-Length": "9999999"}).status == 400
    assert client.get("/healthz", headers={"Cookie": long[:-200]}).status == 200


def test_bad_requests_leave_no_trace_in_the_log(serve, tls, caplog):
    caplog.set_level("DEBUG")
    for client in (serve(), serve(tls=tls)):
        with client.connect() as bad, suppress(ConnectionError):
            bad.sendall(b"GET /api/v1/query?key=private x HTTP/1.1\r\n\r\n")
            bad.makefile("rb").read()
        assert is_served(client)
    assert [record for record in caplog.records if record.name != "asyncio"] == []


def test_it_stops_whatever_clients_do(crowd):
    threads = set(threading.enumerate())
    with HttpServer(large_board(), HttpSpec(port=0)) as server:
        client = Client(server.url)
        idle, reader = crowd(client, 1, b"GET")[0], crowd(client, 1, SCRAPE)[1]
        reader.recv(1)
    with suppress(ConnectionError):
        assert idle.recv(1) == b""
    wait_until_equal(lambda: set(threading.enumerate()) - threads, set(), 5)
    with pytest.raises(ConnectionRefusedError):
        client.connect()
