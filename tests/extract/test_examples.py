"""The example files that use steps give the right answers for records of their kind."""

from collections import Counter
from pathlib import Path

from consumer.config.load import load_file
from consumer.extract.extractor import Extractor
from tests.support.records import Taken, batch_of, hints


def counts(name, values):
    """For each sketch, how often it took each key with its partner and labels. No hint is due."""
    config = load_file(Path(__file__).parents[2] / "config" / f"{name}.yaml")
    extractor = Extractor(config.streams[0], config)
    assert hints(extractor, batch_of(values)) == []
    extracted = extractor.extract(batch_of(values))
    taken = {sketch: Taken(extracted, sketch) for sketch in extracted.rows}
    return {
        sketch: Counter(
            map(" ".join, zip(it.keys, *filter(None, [it.partners]), *it.by, strict=True))
        )
        for sketch, it in taken.items()
    }


def test_api_logs():
    first = {"method": "GET", "path": "/users/81/orders?page=2", "status": 200}
    first |= {"x_forwarded_for": "203.0.113.7, 10.0.0.1", "email": " Ann@Example.org"}
    second = {"path": "/users/9/orders", "status": 503, "x_forwarded_for": "203.0.113.7:4711"}
    assert counts("api-logs", [first, first | second | {"email": "ann@example.org"}]) == {
        "routes": {"/users/{id}/orders GET": 2},
        "failing_routes": {"/users/{id}/orders": 1},
        "clients": {"203.0.113.7": 2},
        "users": {"ann@example.org /users/{id}/orders": 2},
    }


def test_opentelemetry_logs():
    def attributes(texts):
        return [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]

    def log(level, number, text):
        user = attributes({"http.route": "/", "user.id": "u1"})
        body = {"stringValue": text}
        return {"severityText": level, "severityNumber": number, "body": body, "attributes": user}

    def service(name, *logs):
        resource = {"attributes": attributes({"host.name": "h", "service.name": name})}
        return {"resource": resource, "scopeLogs": [{"logRecords": logs}]}

    failures = [log("ERROR", 17, f"order {number} failed") for number in (7, 81)]
    services = [service("cart", log("Info", 9, "hello")), service("pay", *failures)]
    assert counts("opentelemetry-logs", [{"resourceLogs": services}]) == {
        "levels": {"info cart": 1, "error pay": 2},
        "errors": {"order N failed pay": 2},
        "users": {"u1 cart": 1, "u1 pay": 2},
    }


def test_filebeat():
    lines = [
        ("auth.log", "sshd[1]: Failed password for invalid user pi from 203.0.113.7 port 22 ssh2"),
        ("auth.log", "sshd[1]: Accepted publickey for ann from 192.0.2.1 port 22 ssh2"),
        ("app.json", '{"user": "ann"}'),
    ]
    events = [
        {"host": {"name": "web"}, "log": {"file": {"path": path}}, "message": message}
        for path, message in lines
    ]
    assert counts("filebeat", events) == {
        "noisy_files": {'["web","auth.log"]': 2, '["web","app.json"]': 1},
        "guessers": {"203.0.113.7 pi": 1},
        "app_users": {"ann": 1},
    }


def extracted_by(name, batch):
    config = load_file(Path(__file__).parents[2] / "config" / f"{name}.yaml")
    return Extractor(config.streams[0], config).extract(batch)


def test_latency():
    lines = [b'msg="request served" path=/users/81 took=12.5ms', b"path=/users/9 took=1m2s"]
    extracted = extracted_by("latency", batch_of(lines))
    seconds = extracted.rows["seconds"]
    assert seconds.keys.tolist() == [0.0125, 62]
    assert seconds.by[0].tolist() == [b"/users/{id}"] * 2
    assert Taken(extracted, "slow_routes").keys == ["/users/{id}"]


def test_payments_csv():
    rows = [b'2026-05-04T10:00:00Z,"Bread, Butter & Co",12.50', b"2026-05-04T10:00:00Z,a,b,1"]
    batch = batch_of(rows, [b"till-1", b"till-2"], timestamps=[1_777_888_803_000] * 2)
    extracted = extracted_by("payments-csv", batch)
    turnover, broken = Taken(extracted, "turnover"), Taken(extracted, "broken_rows")
    assert (turnover.keys, turnover.weights) == (["Bread, Butter & Co"], [12.5])
    assert extracted.rows["delays"].keys.tolist() == [3]
    assert (broken.keys, broken.by) == (["till-2"], [["wrong_width"]])
