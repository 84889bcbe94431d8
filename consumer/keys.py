"""Keys, and how they are shown.

A key is text or raw bytes; text stands for its UTF-8, so "a" and b"a" are one key.
"""

import hashlib
import re
import secrets
from dataclasses import dataclass, field
from functools import lru_cache

Key = str | bytes

NONE = "__none__"
OTHER = "__other__"
EMPTY = "__empty__"
CUT = "…"
LITERAL_NONE = b"\xff__none__"
"""The stored form of a key that reads NONE, which stands for an absent one. No text has it."""

MAX_STORED_BYTES = 200
"""Longer keys are stored as their start and a digest, so that memory does not follow key length."""

_KEPT_BYTES = 176
_MAX_LABEL_LENGTH = 250
_DIGEST = re.compile(rb"(?<=%b)[0-9a-f]{26}\Z" % CUT.encode())
_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")
_BACKSLASH_THAT_READS_AS_ESCAPE = re.compile(r"\\(?=x[0-9a-f]{2})")


def as_bytes(key: Key) -> bytes:
    return key.encode() if isinstance(key, str) else key


def shorten(key: Key) -> Key:
    """The stored form of a key. Apply it once.

    A shortened key is longer than the limit, so it cannot equal a key that was kept whole.
    """
    data = as_bytes(key)
    if len(data) <= MAX_STORED_BYTES:
        return key
    return start_of(data, _KEPT_BYTES) + _digest(data).encode()


def start_of(data: bytes, most: int) -> bytes:
    """Up to this many bytes, not ending inside a character, and the sign of a cut."""
    cut = most
    while most - 3 < cut < len(data) and data[cut] & 0xC0 == 0x80:
        cut -= 1
    return data[:cut] + CUT.encode()


def split_shortened(data: bytes) -> tuple[bytes, bytes]:
    """A key's start, and the digest of the whole if it was shortened."""
    match = _DIGEST.search(data)
    return (data[: match.start()], match[0]) if match else (data, b"")


def label_of(key: Key) -> str:
    r"""Printable, non-empty and short text that no other key has. Other bytes read as \xNN."""
    data = as_bytes(key)
    text = data.decode(errors="surrogateescape")
    if not text:
        return EMPTY
    if text in (EMPTY, OTHER) or data == LITERAL_NONE:
        text = NONE if data == LITERAL_NONE else text
        return _escaped(text[0]) + text[1:]
    text = _BACKSLASH_THAT_READS_AS_ESCAPE.sub(r"\\x5c", text)
    if not text.isprintable():
        text = "".join(c if c.isprintable() else _escaped(c) for c in text)
    if len(text) > _MAX_LABEL_LENGTH:
        suffix = CUT + _digest(data)
        return text[: _MAX_LABEL_LENGTH + 1 - len(suffix)] + suffix
    return text


def key_of(label: str) -> bytes:
    """The stored key behind a label, unless the label had to be cut."""
    if label == EMPTY:
        return b""
    if label == label_of(LITERAL_NONE):
        return LITERAL_NONE
    return _ESCAPE.sub(lambda match: bytes([int(match[1], 16)]), label.encode())


def _escaped(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=13).hexdigest()


# Hides the credentials and e-mail addresses in a key, when it is shown.
#
# `/reset?token=eyJhbGci...` reads `/reset?token=__credential_5d1c09a7e3b2f468__`. The digits are a
# keyed digest of what was hidden, so different keys stay different and nothing stored changes.

_MASK = rb"__(?:email|credential|key)_[0-9a-f]{16}__"
_CUT = CUT.encode() + rb"\Z"
"""A long key is stored without its end, which may be what tells a credential apart."""

_PREFIXES = rb"""
    gh[pousr]_ | github_pat_ | glpat- | glsa_ | xox[abeprs]- | xapp- | [rs]k_(?:live|test)_ | whsec_
    | sk- | AIza | ya29\. | SG\. | npm_ | pypi- | hf_ | shp(?:at|ca|pa|ss)_ | do[opr]_v1_ | hv[bs]\.
"""
_NAMES = rb"token | api[_-]?key | access[_-]?key | signature | sig"
_IS = rb"""(?: = | %3[dD] | \\?":\\?" )"""
_VALUE = rb"""[^\s&;"\\]"""

# In each, the one group is what is hidden.
_CREDENTIALS = (
    rb"( eyJ[\w-]{6,} (?: [\w.-]*" + _CUT + rb" | (?:\.[\w-]*){2,4} ) )",  # a JWT
    rb"(?i: bearer ) (?: [ +] | %20 ) ( [\w.~+/=%-]{8,} )",
    rb"(?i: basic ) [ ] (?= [A-Za-z][a-z]*[A-Z0-9] ) ( (?:[A-Za-z0-9+/]{4}){2,} [\w+/=]* )",
    rb"(?<![A-Za-z0-9]) ( (?:" + _PREFIXES + rb") (?=[a-z_.-]*[A-Z0-9]) [\w.-]{16,} )",
    rb"(?<![A-Z0-9]) ( A[KS]IA[A-Z0-9]{16} )",
    rb"hooks\.slack\.com/\w+/ ( [\w/]{16,} )",
    rb"( -----BEGIN[A-Z ]*PRIVATE[ ]KEY (?s:.*) )",
    # A URL's user and password. Digits and a slash after the colon are a port.
    rb':// ( [^\s/:"\[]* : (?! \d*[/?\#] ) [^\s"]+ (?: (?=@) | ' + _CUT + rb") )",
    rb"(?i: password | passwd | pwd | secret )" + _IS + rb"(" + _VALUE + rb"+)",
    rb"(?i:" + _NAMES + rb")" + _IS + rb"(" + _VALUE + rb"{8,})",
)
_LOCAL, _HOST = rb"[\w.%+'\x80-\xff-]", rb"[A-Za-z0-9.\x80-\xff-]"
_EMAIL = (
    rb"(?P<email> %b+ (?:@|%%40) (?! \dx\. )"  # not logo@2x.png
    rb" (?: %b+ \. (?:xn--[a-z0-9-]+ | [A-Za-z\x80-\xff]{2,}) | %b* %b ) )"
) % (_LOCAL, _HOST, _HOST, _CUT)
# Text that reads like a mask is hidden too, or it could pass for another key.
_HIDDEN = re.compile(b"|".join([*_CREDENTIALS, _EMAIL, rb"(?P<key>%b)" % _MASK]), re.VERBOSE)
_ANY_MASK = re.compile(_MASK)

_MASK_KEPT_BYTES = 160


def is_masked(key: Key) -> bool:
    return _ANY_MASK.search(as_bytes(key)) is not None


def holds_private(key: Key) -> bool:
    """Whether a masker would hide some of it."""
    return _HIDDEN.search(as_bytes(key)) is not None


@dataclass(frozen=True)
class Masker:
    """Gives a stored key as it may be shown: the very same object, unless it hid something."""

    digest_key: bytes | None = field(repr=False)
    """None hides nothing."""

    @staticmethod
    def of(secret: bytes | None, cluster_id: str | None) -> "Masker":
        """Without a secret, the cluster's id is what all copies and commands have in common.

        It is random, it outlives any state, and it is in none of the service's answers.
        With neither, masks hold for this process only.
        """
        return Masker(secret or (cluster_id or "").encode()[:64] or _OF_THIS_PROCESS)

    def __call__(self, key: Key) -> Key:
        return key if self.digest_key is None else _masked(as_bytes(key), self.digest_key) or key

    def given(self, key: Key) -> Key:
        """As it may be shown, for a key that a user gave either in clear text or masked."""
        return key if is_masked(key) else self(key)

    def matches(self, given: Key, stored: Key) -> bool:
        return as_bytes(given) in (as_bytes(stored), as_bytes(self(stored)))


CLEAR = Masker(None)
_OF_THIS_PROCESS = secrets.token_bytes(32)


@lru_cache(maxsize=16_384)  # the same keys lead in one snapshot after another
def _masked(key: bytes, digest_key: bytes) -> bytes | None:
    def mask(kind: str, hidden: bytes) -> bytes:
        digest = hashlib.blake2b(hidden, key=digest_key, digest_size=8, person=b"mask")
        return f"__{kind}_{digest.hexdigest()}__".encode()

    text, digest_of_whole = split_shortened(key)
    shown, position = b"", 0
    for match in _HIDDEN.finditer(text):
        start, end = match.span(match.lastindex or 0)
        end = len(key) if end == len(text) else end
        shown += text[position:start] + mask(match.lastgroup or "credential", key[start:end])
        position = end
    if not position:
        return None
    shown += text[position:]
    # The digest of a shortened key has no secret in it, so it would confirm a guess.
    if len(shown) > MAX_STORED_BYTES or (digest_of_whole and position < len(key)):
        return start_of(shown.removesuffix(CUT.encode()), _MASK_KEPT_BYTES) + mask("key", key)
    return shown
