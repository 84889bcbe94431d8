import pytest
from hypothesis import given
from hypothesis import strategies as st

from consumer.keys import MAX_STORED_BYTES, as_bytes, key_of, label_of, printable, shorten
from tests.support.published import HOSTILE_KEYS

PIECES = [b"\\", b"x", b"5c", b"ff", b"\xff", b"\n", b"_", b"__empty__", b"__other__", b"\xe6\xbc"]
KEYS = st.binary(max_size=40) | st.lists(st.sampled_from(PIECES), max_size=6).map(b"".join)
SCOTLAND = "🏴" + "".join(chr(0xE0000 + ord(letter)) for letter in "gbsct\x7f")


@pytest.mark.parametrize(
    ("key", "label"),
    [
        ("plain key", "plain key"),
        ("Zürich 漢字", "Zürich 漢字"),
        ('C:\\temp "x"', 'C:\\temp "x"'),
        (b"\xff", r"\xff"),
        (b"\xfe", r"\xfe"),
        (r"\xff", r"\x5cxff"),
        ("", "__empty__"),
        ("__empty__", r"\x5f_empty__"),
        ("__other__", r"\x5f_other__"),
        ("a\r\n\0", r"a\x0d\x0a\x00"),
        ("\u2028", r"\xe2\x80\xa8"),
        ("\x1b[31m", r"\x1b[31m"),
        ("ad\u200dmin", r"ad\xe2\x80\x8dmin"),
        ("漢\u200d\u200d字", r"漢\xe2\x80\x8d\xe2\x80\x8d字"),
        ("🏴\U000e0061", r"🏴\xf3\xa0\x81\xa1"),
        ("\udca0".encode(errors="surrogatepass"), r"\xed\xb2\xa0"),
    ],
)
def test_known_labels(key, label):
    assert label_of(key) == label
    assert key_of(label) == as_bytes(key)


@pytest.mark.parametrize(
    "key", ["👩\u200d💻", "🏳\ufe0f\u200d🌈", "می\u200cروم", "\U0001fa77", SCOTLAND]
)
def test_emoji_and_words_that_are_written_with_joiners_stay_as_they_are(key):
    assert label_of(key) == printable(key) == key


@given(KEYS)
def test_a_label_is_printable_and_leads_back_to_its_key(key):
    label = label_of(key)
    assert label
    assert label.isprintable()
    assert key_of(label) == key


def test_hostile_keys_all_differ():
    assert len(set(map(label_of, HOSTILE_KEYS))) == len(HOSTILE_KEYS)


@pytest.mark.parametrize("start", [b"a" * 10_000, "漢".encode() * 4000, b"\xff" * 10_000])
def test_long_keys_with_a_common_start_get_short_labels_that_differ(start):
    labels = {label_of(shorten(start + end)) for end in (b"1", b"2")}
    assert len(labels) == 2
    assert all(len(label) <= 251 and label.isprintable() for label in labels)


@pytest.mark.parametrize("lead", ["", "a", "ab"])
def test_a_long_key_is_cut_between_characters(lead):
    assert "\\x" not in label_of(shorten(lead + "漢" * 100))


def test_a_shortened_key_cannot_equal_one_kept_whole():
    longest = "a" * MAX_STORED_BYTES
    assert shorten(longest) == longest
    assert len(shorten("😀" * 100)) > MAX_STORED_BYTES
    assert len(shorten("a" + "😀" * 100)) > MAX_STORED_BYTES
