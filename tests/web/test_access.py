from dataclasses import replace

import pytest

from consumer.config.specs import HttpSpec
from consumer.runtime import SketchwatchError, UsageError
from consumer.web.server import HttpServer
from tests.support.published import fully_published

GUARDED = ("/metrics", "/api/v1/results", "/api/v1/history", "/api/v1/status")
OPEN = ("/healthz", "/readyz", "/", "/page/main.js")


def test_a_token_guards_all_that_holds_keys(serve):
    client = serve(bearer_token="open-sesame")
    for path in GUARDED:
        assert client.get(path).headers["WWW-Authenticate"].startswith("Bearer")
        for wrong in ("", "Bearer", "Bearer open-sesam", "Basic open-sesame", "Bearer \xe9"):
            assert client.get(path, headers={"Authorization": wrong}).status == 401
        assert client.get(path, headers={"Authorization": "Bearer open-sesame"}).status == 200
    assert client.get("/api/v1/query?key=a").status == 401
    assert [client.get(path).status for path in OPEN] == [200] * len(OPEN)


def test_on_loopback_a_foreign_name_reads_nothing(serve):
    client = serve()
    for host in ("example.com:9797", "localhost.example.com", "127.0.0.1.example.com", "[oops"):
        assert {client.get(path, headers={"Host": host}).status for path in GUARDED} == {403}
    for host in ("localhost:9797", "LOCALHOST", "app.localhost", "127.0.0.1:1", "[::1]:9797"):
        assert {client.get(path, headers={"Host": host}).status for path in GUARDED} == {200}


def test_with_a_token_a_proxy_may_pass_its_own_name(serve):
    headers = {"Host": "sketchwatch.example.com", "Authorization": "Bearer t"}
    assert serve(bearer_token="t").get("/metrics", headers=headers).status == 200


def test_tls_serves_and_outlives_a_plain_client(serve, tls):
    client = serve(tls=tls)
    assert client.url.startswith("https://127.0.0.1:")
    with pytest.raises(ConnectionError):
        type(client)(client.url).get("/metrics")
    assert client.scrape().value("sketchwatch_records_total") == 1234


@pytest.mark.parametrize("key", ["absent.key", "tls.crt"])
def test_bad_tls_files_are_named(serve, tls, key):
    with pytest.raises(UsageError, match=f"{key}.*http.tls needs two readable PEM files"):
        serve(tls=replace(tls, key=tls.key.with_name(key)))


def test_a_taken_port_names_the_remedy(serve):
    _, port = serve().address
    with (
        pytest.raises(
            SketchwatchError, match=f"127.0.0.1:{port}: Address already in use.*--listen"
        ),
        HttpServer(fully_published(), HttpSpec(port=port)),
    ):
        pass


def test_other_paths_and_methods(serve):
    client = serve()
    assert client.get("/page/../server.py").status == 404
    assert "/metrics" in client.get("/metric").json["choices"]
    posted = client.get("/metrics", method="POST")
    assert (posted.status, posted.headers["Allow"]) == (405, "GET, HEAD")
    assert posted.json == {"error": "Use GET."}
    head = client.get("/healthz", method="HEAD")
    assert (head.status, head.body, head.headers["Content-Length"]) == (200, b"", "6")


def test_healthz_fails_while_the_loop_has_stood_still_for_two_minutes(serve):
    published, now = fully_published(), 0
    published.steady_clock = lambda: now
    published.beat()
    client = serve(published)
    now = 119_999
    assert client.get("/healthz").status == 200
    now = 120_000
    assert client.get("/healthz").status == 503
    published.beat()
    assert client.get("/healthz").status == 200
