import base64
import gzip
import json
import random
import string
import zlib
from datetime import UTC, datetime

import msgspec
import pytest

from consumer.records import MAX_RECORD_BYTES
from consumer.runtime import UsageError
from consumer.settings.fields import field_text, parse_path
from consumer.windows.plan import plan_stream
from tests.support.records import batch_of, config_of, extractor_of, take

ID = "0b9a1c52-7d0e-4f6a-9c1b-2e8f3a4d5b6c"


@pytest.mark.parametrize(
    ("steps", "value", "result"),
    [
        ("trim | lower", "\u00a0 Ärger@Example.ORG\n", ["ärger@example.org"]),
        ('trim("/\\n")', "/a/b/\n", ["a/b"]),
        ("lower", 42, ["42"]),
        (r'replace("(\d)\d*", "<\1>")', "a12 b345", ["a<1> b<3>"]),
        (r'match("from (\S+)")', "x from y from z", ["y"]),
        (r"""match('"\w+"')""", 'say "hi"', ['"hi"']),
        (r'match("\"(\w*)\"")', 'say ""', ["__empty__"]),
        (r'match("(?i)\Qa(")', "xA(", ["A("]),
        ('match("a(b)?")', "a", "missing"),
        ('match("b")', "a", "no_match"),
        ('split(",") | [-1]', "a,b,c", ["c"]),
        ('split("\\t")[*] | lower', "A\tB", ["a", "b"]),
        *((f'split("|") | [{index}]', "a|b", "missing") for index in (2, -3, 999_999_999)),
        ("json | .user.id", '{"user": {"id": 7}}', ["7"]),
        ("json | .user", {"user": "parsed already"}, ["parsed already"]),
        (
            "json | [*].a | json | .b",
            json.dumps([{"a": '{"b": 1}'}, {"a": '{"b": 2}'}]),
            ["1", "2"],
        ),
        ("json | .user", "plain words", "bad_step"),
        ("base64", "Pz8-fg", ["??>~"]),
        ("base64", "Pz8+\nfg==", ["??>~"]),
        ("base64", "not base64!", "bad_step"),
        ("base64 | decimal(2)", "/x4=", ["-2.26"]),
        ("decimal", {"scale": 3, "value": "BOI="}, ["1.25"]),
        ("decimal(2)", "12.50", "bad_step"),
        ("base64 | int", "//4=", ["-2"]),
        ("int", "12", "bad_step"),
        ("base64 | gzip", base64.b64encode(zlib.compress(b"z")).decode(), ["z"]),
        ("gzip", "text", "bad_step"),
        ("bytes(1, -2)", "abcde", ["bc"]),
        ("bytes(-2)", "abcde", ["de"]),
        ("bytes(0, -8)", "short", "bad_step"),
        ('time("days")', 1, ["1970-01-02T00:00:00Z"]),
        ('time("days", "Europe/Berlin")', 1, ["1970-01-01T23:00:00Z"]),
        ('time("days", "Europe/Berlin")', -719_162, "bad_step"),  # before the year 1 in UTC
        ('time("%Y%m%d%H%M", "Asia/Tokyo")', 202601020300, ["2026-01-01T18:00:00Z"]),
        ('time("%Y-%m-%d %H %z", "Asia/Tokyo")', "2026-01-02 03 +0100", ["2026-01-02T02:00:00Z"]),
        ('time("auto", "America/New_York")', [2026, 1, 2, 3, 0], ["2026-01-02T08:00:00Z"]),
        ('time("%Y-%m-%d")', "2026-02-30", "bad_step"),
        *(
            ("address", text, ["203.0.113.7"])
            for text in (" 203.0.113.7", "203.0.113.7:443", "/203.0.113.7:1", "::ffff:cb00:7107")
        ),
        ("address", "[2001:DB8:0::1]:443", ["2001:db8::1"]),
        ("address", "::0.1.0.2", ["::1:2"]),
        *(("address", bad, "bad_step") for bad in ("none", "example.org:80", "1.2.3", 7, {})),
        ('match("host=(.*)") | address', "host=none", "bad_step"),
    ],
)
def test_a_step_beside_absent_and_bad_records(steps, value, result):
    taken = take(f"value.it | {steps}", [{}, {"it": value}, b"{", None])
    skips = {"missing": 1, "malformed": 1, "tombstone": 1}
    if isinstance(result, str):
        skips[result], result = skips.get(result, 0) + 1, []
    assert (taken.keys, taken.skips) == (result, skips)


ROUTES = {
    "/users/81/orders?x=1/2": "/users/{id}/orders",
    "/1/2/3#top": "/{id}/{id}/{id}",
    f"https://example.org:8443/v2/items/{ID}/": "/v2/items/{id}/",
    "https://example.org?x": "/",
    "/commits/9fceb02d0ae5/files": "/commits/{id}/files",
    "/customers/cus_9s6XKzkNRiz8i3": "/customers/{id}",
    "/orders/order-7/t042/2026-07-01": "/orders/{id}/{id}/{id}",
    "/by/ann%40example.org/203.0.113.7": "/by/{id}/{id}",
    "/api/2.0/oauth2/s3/v1beta1/feed": "/api/2.0/oauth2/s3/v1beta1/feed",
    "/oauth2PermissionGrants/@me": "/oauth2PermissionGrants/@me",
    "/orders/7.json": "/orders/{id}.json",
    "/dumps/20260701.tar.gz": "/dumps/{id}.tar.gz",
    "/jobs/12:batchCancel": "/jobs/{id}:batchCancel",
    "/by/ann1999@example.org": "/by/{id}",
    "/cart;JSESSIONID=0A1B2C3D4E5F.node1?x=1": "/cart",
    "/hosts/i-0ab12cd3/user:7/sub_KqWmzRtbXcLpYd": "/hosts/{id}/{id}/{id}",
    **{
        path: path
        for path in (
            "/v2alpha1/v1p1beta1/1.x/v1.json/jquery-3.7.1.min.js/users:batchGet",
            "/getUserById/OAuth2Callback/x509certs/sha256sum/phpMyAdmin/mysql2pgsql",
            "/how-to-use-k8s-in-a-day/Main_Page/DescribeDBInstances/create_checkoutSession",
        )
    },
}


@pytest.mark.parametrize(
    ("prefix", "alphabet", "length"),
    [
        ("cus_", string.ascii_letters + string.digits, 14),
        ("", string.ascii_letters + string.digits + "-_", 21),
        ("", string.ascii_letters, 20),
        ("c", string.ascii_lowercase + string.digits, 24),
    ],
)
def test_nearly_all_random_ids_are_found(prefix, alphabet, length):
    rng = random.Random(1)
    paths = [f"/a/{prefix}{''.join(rng.choices(alphabet, k=length))}" for _ in range(1000)]
    assert take("value | route", paths).keys.count("/a/{id}") >= 980


def test_routes():
    assert take("value | route", list(ROUTES)).keys == list(ROUTES.values())


def test_an_index_keeps_to_the_parts_of_its_own_record():
    values = [{"a": "a,b"}, {}, {"a": "c"}, {"a": "d,e,f"}]
    assert take('value.a | split(",") | [1]', values).keys == ["b", "e"]
    assert take('value.a | split(",") | [-2]', values).keys == ["a", "e"]


def test_only_bytes_are_a_packed_address_also_beside_text():
    packed = "\1\2\3\4"
    values = [packed, packed.encode(), "10.0.0.1:80", b"10.0.0.2", 1234, None, b"12345"]
    encoded = [msgspec.msgpack.encode({"a": value}) for value in values]
    taken = take("value.a | address", encoded, format="msgpack")
    assert taken.keys == ["1.2.3.4", "10.0.0.1", "10.0.0.2"]
    assert taken.skips == {"bad_step": 3, "missing": 1}


def test_raw_bytes_in_keys_headers_and_text_values():
    packed = [bytes([203, 0, 113, 10]), bytes(15) + b"\1", b"www.example.info"]
    taken = take("value | address", packed, format="text")
    assert (taken.keys, taken.skips) == (["203.0.113.10", "::1"], {"bad_step": 1})
    assert take("header.n.o | int", [{}], headers=[[("n.o", b"\0\0\1\n")]]).keys == ["266"]
    assert take("key | lower", [{}], [b"J\xd6RG"]).keys == [r"j\xd6rg"]
    assert take('topic | split("d") | [0]', [{}]).keys == ["or"]


def test_the_format_reads_what_the_first_steps_unwrap():
    window = (1_700_000_000_000).to_bytes(8)
    keys = [(-7).to_bytes(8, signed=True) + window]
    assert take("key | bytes(0, -8)", [{}], keys, key_format="int64").keys == ["-7"]
    packed = gzip.compress(b'{"user": ') + gzip.compress(b'"ann"}')
    for field in ("value | gzip | .user", "value | gzip | json | .user"):
        taken = take(field, [packed, packed[:-3], None])
        assert (taken.keys, taken.skips) == (["ann"], {"bad_step": 1, "tombstone": 1})
    line = gzip.compress(b"user=ann\n")
    assert take("value | gzip | .u", [line], format="text", pattern="=(?P<u>.*)$").keys == ["ann"]


def test_one_record_unpacks_only_up_to_the_limit():
    half = base64.b64encode(gzip.compress(bytes(MAX_RECORD_BYTES // 2 + 1), 1)).decode()
    taken = take("value[*] | base64 | gzip | bytes(0, 1)", [[half, half], [half]])
    assert (taken.origins, taken.skips) == ([0, 1], {"bad_element": 1})


def test_steps_serve_every_role_and_come_before_prefix():
    sketch = {
        "type": "frequency",
        "field": "value.a | address",
        "prefix": 24,
        "weight": 'value.w | trim("B")',
        "by": ["value.tenant | lower"],
        "where": {"value.m | lower": "get"},
    }
    value = {"a": "203.0.113.7:80", "w": "12B", "tenant": "ACME", "m": "Get"}
    taken = take(sketch, [value, value | {"m": "PUT"}])
    assert (taken.keys, taken.weights, taken.by) == (["203.0.113.0/24"], [12], [["acme"]])


def test_a_failed_step_is_absent_for_first_and_exists():
    values = [{"m": '{"u": "a"}'}, {"m": "words", "u": "b"}, {"m": "words"}]
    taken = take({"field": {"first": ["value.m | json | .u", "value.u"]}}, values)
    assert (taken.keys, taken.skips) == (["a", "b"], {"bad_step": 1})
    taken = take({"field": "topic", "where": {"value.m | json": {"exists": True}}}, values)
    assert (taken.origins, taken.skips) == ([0], {"filtered": 2})


def test_a_lookup_takes_the_first_element_with_that_member():
    tags = [{"k": "x", "v": 0}, 7, {"k": "a b", "v": 1}, {"k": "a b", "v": 2}, {"k": 5, "v": 3}]
    values = [{"tags": tags}, {"tags": []}, {"tags": {"k": "a b", "v": 9}}]
    assert take('value.tags[k="a b"].v', values).keys == ["1"]
    assert take("value.tags[k=5].v", values).keys == ["3"]


def test_a_time_without_a_year_is_the_latest(monkeypatch):
    now = datetime(2027, 1, 1, 0, 5, tzinfo=UTC)
    monkeypatch.setattr("consumer.columns.times.wall_clock", lambda: int(now.timestamp() * 1000))
    taken = take('value | time("%b %d %H:%M")', ["Dec 31 23:59", "Jan  1 00:06", "Feb 29 00:00"])
    assert [key[:10] for key in taken.keys] == ["2026-12-31", "2027-01-01", "2024-02-29"]


def test_a_time_that_its_step_cannot_take_counts_at_arrival():
    batch = batch_of(["1970-01-02", "soon", None], timestamps=[7] * 3)
    times = extractor_of({"it": {}}, time='value | time("%Y-%m-%d")').extract(batch).times
    assert times.tolist() == [86_400_000, -1, 7]


@pytest.mark.parametrize(
    "text",
    [
        'value.a | split(",") | [-1] | address',
        r"""value["a|b"][key=service.name].c | replace('"\d', "") | json | .d[*]""",
        'header.x | time("%d", "UTC")',
        'key[k="a b"] | bytes(0, -8)',
    ],
)
def test_a_field_is_shown_as_it_is_written(text):
    assert field_text(parse_path(text)) == text
    assert parse_path(text.replace(" | ", "|")) == parse_path(text)


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ("lowr", 'Did you mean "lower"?'),
        ("user", "write `| .user`"),
        ("split(,)", 'such as `split(",")`'),
        ("split", 'such as `split(",")`'),
        ('bytes("1")', "numbers do not"),
        ("bytes(4, 2)", "must end after its start"),
        ('match("(a)(b)")', "several groups"),
        ('match("(?=a)")', "RE2 says"),
        (r'replace("a", "\1")', "cannot be used"),
        ('time("yyyy-MM-dd")', "write it with %Y"),
        ('time("%d %Q")', "bad directive"),
        ('time("%d", "Mars/Olympus")', "no such time zone"),
        ("gzip | gzip", "one gzip step"),
    ],
)
def test_a_wrong_step_is_refused(steps, said):
    with pytest.raises(UsageError) as refusal:
        config_of({"it": {"field": f"value.a | {steps}"}})
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    ("hidden", "label", "shows"),
    [
        ("value.email | lower", "value.email", True),
        ("value.email", 'value.email | split("@") | [0]', True),
        ("value.email", 'value | match("@(.*)")', True),
        ("value.m | json | .email", "value.m | trim", True),
        ("value.m | json | .email", "value.m | trim | json | .email", True),
        ("value.l[k=email].v", "value.l[0].v", True),
        ("value.l[0]", "value.l[-1]", True),
        ("value.m | json | .email", "value.m | json | .level", False),
        ("value.l[k=email].v", "value.l[k=level].v", False),
    ],
)
def test_steps_cannot_show_a_redacted_field(hidden, label, shows):
    sketches = {"it": {"field": hidden, "redact": True, "by": {"it": label}}}
    if shows:
        with pytest.raises(UsageError, match="would show what redact hides"):
            config_of(sketches)
    else:
        assert config_of(sketches).streams[0].sketches[0].labels == ("it",)


def test_nor_can_they_make_a_weight_of_it():
    sketch = {"field": "value.card", "redact": True, "weight": 'value.card | replace("-", "")'}
    with pytest.raises(UsageError, match="would show what redact hides"):
        config_of({"it": sketch})


def test_steps_cannot_show_a_group_around_a_redacted_one():
    sketch = {"field": "value.user | lower", "redact": True, "by": ["value.all | trim"]}
    with pytest.raises(UsageError, match="would show what redact hides"):
        config_of({"it": sketch}, format="text", pattern=r"(?P<all>u=(?P<user>\w+))")


def test_steps_and_envelopes_part_a_sketch_from_its_stored_state():
    def fingerprint(field, **stream):
        config = config_of({"it": {"field": field}}, **stream)
        return plan_stream(config.streams[0], 1, None).sketches[0].id

    fields = ["value.a", "value.a.trim", "value.a | trim", 'value.a | trim("x")', "value.a[b=c]"]
    prints = {*map(fingerprint, fields), fingerprint("value.a", split="lines")}
    assert len(prints | {fingerprint("value.a", framing="glue")}) == len(fields) + 2


DURATIONS = {
    **{"850µs": 0.00085, "850us": 0.00085, "12ms": 0.012, "0.25s": 0.25, "7ns": 7e-9, "0": 0},
    **{"1m30s": 90, "1h2m3.5s": 3723.5, "-1m30s": -90, "1e-05s": 1e-5, ".5s": 0.5, "2d": 172_800},
    **{"PT1M30S": 90, "P1DT1H": 90_000, "PT-0.5S": -0.5, "00:01:30.5": 90.5},
    **{" 12 ms ": 0.012, "2 min, 3 seconds": 123, "1h 30m": 5400},
}


def test_durations_are_seconds():
    taken = take("value | duration", list(DURATIONS))
    assert list(map(float, taken.keys)) == list(DURATIONS.values())
    assert take('value | duration("ms")', [250, "1.5", "2s"]).keys == ["0.25", "0.0015", "2"]


def test_what_is_no_duration_is_skipped():
    bad = [12, "12", "P1M", "P1Y", "P", "PT", "ms", "1,5s", "5 parsecs", "1.2.3s", "1:30", [], True]
    taken = take("value | duration", [*bad, "1s", "-", "", b"null"])
    assert (taken.keys, taken.skips) == (["1"], {"bad_step": len(bad), "missing": 3})
