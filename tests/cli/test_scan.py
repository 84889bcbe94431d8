"""`sketchwatch scan` on files."""

import bz2
import gzip
import json
import lzma
import os
import pty
import subprocess
import sys
import tracemalloc

import pytest
import zstandard

from consumer.cli import files
from consumer.cli.files import InputFile
from consumer.records import MAX_RECORD_BYTES
from consumer.runtime import UsageError
from tests.support.rig.commands import run_command

CONFIG = """
streams:
  web:
    topics: [web]
    sketches:
      users: {type: frequency, field: value.user}
      people: {type: cardinality, field: value.user, by: [value.site]}
"""
TWO_STREAMS = (
    CONFIG
    + "  orders: {topics: [orders], sketches: {ids: {type: frequency, field: [key, header.h]}}}"
)
LINES = (
    b'{"user": "ann", "site": "a"}\n{bad\n{"user": "ann", "site": "b"}\n{"user": 7, "site": "a"}\n'
)
COMMAND = [sys.executable, "-m", "consumer", "scan"]


@pytest.fixture
def scan(tmp_path):
    def run(*args, config=CONFIG, stdin=b"", **contents):
        (tmp_path / "c.yaml").write_text(config)
        for name, data in contents.items():
            (tmp_path / name.replace("_", ".")).write_bytes(data)
        done = run_command(["scan", "-c", "c.yaml", *args], tmp_path, stdin=stdin)
        return done.returncode, done.stdout, done.stderr

    return run


def tops(result):
    return {item["key"]: item["estimate"] for item in result["top"]}


def values_of(path):
    return [value for batch in InputFile(str(path)).values("t") for value in batch.values]


def test_files_gzip_and_standard_input_add_up(scan):
    status, out, err = scan(
        "--json", "a.txt", "b.gz", "-", a_txt=LINES, b_gz=gzip.compress(LINES), stdin=LINES
    )
    document = json.loads(out)
    users, *people = document["results"]
    assert (status, document["records"]) == (0, 12)
    assert "b.gz:2: the line is not one whole JSON value" in err
    assert (users["window"], users["volume"], tops(users)) == ("all", 9, {"ann": 6, "7": 3})
    assert {each["labels"]["site"]: each["estimate"] for each in people} == {"a": 2, "b": 1}
    assert {"stream": "web", "sketch": "users", "reason": "malformed", "count": 3} in document[
        "skipped"
    ]


def test_the_table_keeps_each_key_on_a_line_and_inert(scan):
    keys = ["\x1b[2Jx", "two\nlines", "[bold]:smile:[/]", "\u202eright", "k" * 190]
    lines = "\n".join(json.dumps({"user": key, "site": key}) for key in keys)
    _, out, _ = scan("-", stdin=lines.encode() + b"\n{")
    for shown in (
        r"\x1b[2Jx",
        r"two\x0alines",
        "[bold]:smile:[/]",
        r"\xe2\x80\xaeright",
        "k" * 190,
    ):
        assert out.count(shown) == 2
    assert out.replace("\n", "").isprintable()
    assert "Skipped: 1 malformed" in out


def test_the_table_keeps_the_fraction_of_a_large_weight(scan):
    config = "streams: {s: {sketches: {k: {type: frequency, field: topic, weight: value}}}}"
    _, out, _ = scan("-", config=config, stdin=b"1000\n250.5\n")
    assert out.split().count("1,250.5") == 3  # the volume, and both bounds


def test_a_terminal_without_a_keys_letters_gets_escapes(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    line = '{"user": "日"}'.encode()
    assert rb"\u65e5" in subprocess.check_output([*COMMAND, "--field=value.user", "-"], input=line)


@pytest.mark.parametrize(
    ("sketch", "caveat"),
    [("spread, of: value.n", "From a sample"), ("membership", "more keys than capacity")],
)
def test_a_sketch_past_its_capacity_says_so(scan, sketch, caveat):
    settings = f"type: {sketch}, field: value.n, capacity: 1000"
    config = f"streams: {{s: {{sketches: {{x: {{{settings}}}}}}}}}"
    for count, says in (500, False), (20_000, True):
        lines = "\n".join(json.dumps({"n": n}) for n in range(count))
        status, out, _ = scan("-", config=config, stdin=lines.encode())
        assert (status, caveat in out) == (0, says)


def test_advice_goes_to_standard_error(scan):
    status, out, err = scan("--json", "-", stdin=b'{"name": "ann"}')
    assert (status, json.loads(out)["records"]) == (0, 1)
    assert "web/users skipped 1 of 1 records as missing. No record has value.user" in err


@pytest.mark.parametrize(
    "member", ['"headers": ["odd"]', '"headers": 5', '"key": "\\ud800"', f'"ts": {10**20}']
)
def test_a_damaged_line_of_a_dump_is_named(tmp_path, member):
    (tmp_path / "dump").write_text(f'\n{{"topic": "t", "partition": 0, "payload": "", {member}}}')
    with pytest.raises(UsageError, match="dump:2: expected a line"):
        list(InputFile(str(tmp_path / "dump")).kcat_records())


def test_kcat_dumps_are_routed_by_topic(scan):
    dump = (
        b'{"topic":"web","partition":0,"ts":5,"key":null,"payload":"{\\"user\\":\\"\xc3\xa9\\"}"}\n'
        b'{"topic":"web","partition":0,"payload":{"user":"decoded"}}\n'
        b'{"topic":"orders","partition":1,"headers":["h","v"],"key":"k","payload":null}\n'
        b'{"topic":"other","partition":1,"key":"k","payload":"\xff"}\n'
    )
    _, out, err = scan("--json", "--kcat", "-", config=TWO_STREAMS, stdin=dump)
    results = {each["sketch"]: each for each in json.loads(out)["results"]}
    assert tops(results["users"]) == {"é": 1, "decoded": 1}
    assert tops(results["ids"]) == {'["k","v"]': 1}
    assert "no chosen stream reads: other" in err


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--stream", "web", "absent"], "absent: cannot read the file"),
        (["--stream", "web", "cut.gz"], "cut.gz: the file is cut short"),
        (["--stream", "web", "wide"], "wide: the file is UTF-16"),
        (["--stream", "web", "xz"], "xz: this is xz data"),
        (["--stream", "web", "bz"], "bz: this is bzip2 data"),
        (["--stream", "web", "zst"], "zst: this is Zstandard data"),
        (["--stream", "web", "--top", "9" * 30, "plain"], "--top"),
        (["--kcat", "plain"], "plain:2: expected a line of `kcat -J`"),
        (["plain"], "--stream web or orders"),
        (["--stream", "wep", "plain"], 'Did you mean "web"?'),
        (["--since", "1"], "a number and a unit"),
        ([], "files to read"),
    ],
)
def test_mistakes_are_named(scan, args, said):
    contents = {
        "cut_gz": gzip.compress(LINES)[:-9],
        "wide": "{}".encode("utf-16"),
        "xz": lzma.compress(LINES, preset=0),
        "bz": bz2.compress(LINES),
        "zst": zstandard.compress(LINES),
        "plain": b"\r\n{}",
    }
    status, out, err = scan(*args, config=TWO_STREAMS, **contents)
    assert (status, out) == (2, "")
    assert said in err


@pytest.mark.parametrize("chunk", [4, 5, 7, 2**18])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r", b"\n \t\n\n"])
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_lines_as_people_save_them(tmp_path, monkeypatch, chunk, ending, start):
    monkeypatch.setattr(files, "_CHUNK_BYTES", chunk)
    lines = [b"one", "two\u2028\x0c too".encode(), b"3"]
    for end in (b"", ending):
        (tmp_path / "file").write_bytes(start + ending.join(lines) + end)
        assert values_of(tmp_path / "file") == lines


def test_an_endless_line_takes_bounded_memory(tmp_path):
    with (tmp_path / "file").open("wb") as file:
        file.seek(10 * MAX_RECORD_BYTES)
        file.write(b"\nnext")
    tracemalloc.start()
    long, following = values_of(tmp_path / "file")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(long) > MAX_RECORD_BYTES, following) == (True, b"next")
    assert peak < 4 * MAX_RECORD_BYTES


def test_progress_shows_on_a_terminal(tmp_path):
    (tmp_path / "c.yaml").write_text(CONFIG)
    screen, terminal = pty.openpty()
    command, env = [*COMMAND, "-c", "c.yaml", "--json", "-"], os.environ | {"TERM": "xterm"}
    done = subprocess.run(
        command, input=LINES, stdout=subprocess.PIPE, stderr=terminal, cwd=tmp_path, env=env
    )
    os.close(terminal)
    with os.fdopen(screen, "rb") as shown:
        assert b"standard input: 4 records" in shown.read1()
    assert json.loads(done.stdout)["records"] == 4


MANY_USERS = b"".join(b'{"user": "u%d", "site": "a"}\n' % n for n in range(2500))


def test_top_gives_as_many_keys_as_it_asks_for(tmp_path):
    arguments = ["scan", "--field", "value.user", "--top", "2000", "--json", "-"]
    done = run_command(arguments, tmp_path, stdin=MANY_USERS)
    assert len(json.loads(done.stdout)["results"][0]["top"]) == 2000


def test_a_files_sketch_that_holds_fewer_keys_than_top_says_so(scan):
    config = CONFIG.replace("type: frequency", "type: frequency, epsilon: 0.05")
    _, out, _ = scan("--top", "30", "-", config=config, stdin=MANY_USERS)
    assert "Only 20 keys are held by name. Lower epsilon" in out
