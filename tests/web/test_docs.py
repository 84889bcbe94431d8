import re

from consumer.config.load import load_text
from tests.web import reference


def test_the_metrics_page_is_current():
    written = reference.PAGE.read_text(encoding="utf-8")
    assert written == reference.page(), "run: python -m tests.web.reference"


def test_the_access_example_guards_a_server(serve, tls, monkeypatch):
    text = reference.PAGE.with_name("security.md").read_text(encoding="utf-8")
    [example] = re.findall(r"```yaml\n(http:.*?)```", text, re.DOTALL)
    monkeypatch.setenv("SKETCHWATCH_TOKEN", "a-token-of-some-length")
    monkeypatch.chdir(tls.key.parent)
    rest = "kafka: {bootstrap.servers: 'localhost:9092'}\nstreams: {web: {topics: [web]}}\n"
    http = load_text(example + rest).http
    client = serve(tls=http.tls, bearer_token=http.bearer_token)
    bearing = {"Authorization": "Bearer a-token-of-some-length"}
    assert [client.get("/metrics", headers=each).status for each in ({}, bearing)] == [401, 200]
