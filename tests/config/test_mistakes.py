"""One file in `bad` for each rule. The `#!` comments under a line are the messages about it."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.config.load import load_file, load_text
from consumer.runtime import UsageError
from tests.support.config import refusal

BAD = sorted(Path(__file__).with_name("bad").glob("*.yaml"))
FULL = (Path(__file__).parents[2] / "config" / "full.yaml").read_text().splitlines()


def messages_in(path):
    reported = 1
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if line.startswith("#! "):
            yield f"{path.name}:{reported}: {line[3:]}"
        else:
            reported = number


@pytest.mark.parametrize("path", BAD, ids=lambda path: path.stem)
def test_a_bad_file_gets_its_messages(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    text = refusal(load_file, Path(path.name)).replace(f"{path.parent}/", "")
    assert text.splitlines() == list(messages_in(path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "f:1: streams: found nothing, expected at least one stream"),
        (b"streams:\n  caf\xe9: {}", "f:2: found a control character or a byte of another"),
        (b'secret: "\\UFFFFFFFF"', "an escape past the end of Unicode"),
        (b'secret: "\\ud800"', "bytes that are no character"),
        ("\nwatch: [a,\xa0b]".encode(), "f:2: found a no-break space"),
        (b"```yaml\nstreams:\n```", "Remove the Markdown fence"),
        (b"[" * 5000, "at most 32 levels"),
        (b"- " * 5000, "at most 32 levels"),
        (b"#" * (2**20 + 1), "at most 1 MiB"),
        (b'streams: {s: {"\\e[2J": 1}}', 'found "\\x1b[2J"'),
    ],
    ids=[
        "empty",
        "latin-1",
        "escape",
        "surrogate",
        "nbsp",
        "fence",
        "deep",
        "dashes",
        "large",
        "terminal-codes",
    ],
)
def test_odd_bytes_get_a_message(text, message):
    assert message in refusal(load_text, text, "f")


def test_aliases_cannot_stand_for_billions_of_values():
    levels = [f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 10)]
    assert "at most 200,000" in refusal(load_text, "\n".join(["x-0: &a0 a", *levels]))


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    assert "none.yaml: cannot read the configuration: No such" in refusal(
        load_file, tmp_path / "none.yaml"
    )
    assert "Is a directory" in refusal(load_file, tmp_path)


WORDS = st.sampled_from(["first", "value.a[*]", "${", "${A}", "1e999", "gte", "key", "5m", "^("])
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)


@settings(max_examples=120)
@given(st.sampled_from([n for n, line in enumerate(FULL) if ": " in line]), VALUES)
def test_any_value_anywhere_loads_or_is_refused_with_a_line(number, value):
    lines = [line.replace("${SKETCHWATCH_SECRET}", "s") for line in FULL]
    lines[number] = f"{lines[number].partition(':')[0]}: {json.dumps(value)}"
    try:
        assert load_text("\n".join(lines), "f").streams
    except UsageError as error:
        assert all(line.split(":")[1].isdigit() for line in str(error).splitlines())


def test_a_sketch_that_cannot_be_read_brings_no_message_about_the_default_ones():
    text = "streams: {s: {sample: 10, sketches: {mine: {type: frequncy}}}}"
    [message] = refusal(lambda: load_text(text, "f", needs_kafka=False)).splitlines()
    assert 'Did you mean "frequency"?' in message
