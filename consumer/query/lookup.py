"""From the text that a person gives to the stored key that they mean.

People type a key as records have it, or paste it as it is shown: escaped, masked, cut or redacted.
Asking about the wrong one would give a false zero. The API and `explain` both use `meanings`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from consumer.config.specs import SketchSpec
from consumer.config.stream import is_counted_network
from consumer.extract.stored import KeyTransform, stored_key
from consumer.keys import Key, as_bytes, key_of, label_of, printable, split_shortened
from consumer.masking import Masker, is_masked
from consumer.query.window import EVERY_KEY, WindowResult
from consumer.runtime import UsageError

Spelling = Literal["record", "label", "either"]
"""A text is a key as records have it, a key as it is shown, or may be either."""
Trace = Callable[[str], Key | None]
"""Such a function returns the stored key behind a masked or cut label, if it knows that key."""

_DIGEST = re.compile("[0-9a-f]{24}")
_MOST_FALSE_POSITIVES = 0.02
_UNKNOWN_LABEL = "No key is shown with this label. Give the key's own text."


class NoSuchKeyError(UsageError):
    """The text can be no key of the sketch. The message never repeats the text."""


@dataclass(frozen=True)
class Meaning:
    """A meaning is one key of a sketch that a text may stand for."""

    label: str
    """This is the key as it may be shown."""
    stored: bytes
    transform: KeyTransform
    """This is how the sketch turns the key of a record into a stored key."""
    clear: bytes | None
    """This is the key as records have it, if that is known."""
    is_untraced: bool
    """If this is true, `stored` is a mask, and the key behind it is not known."""

    @property
    def fullest_label(self) -> str:
        """Returns the key for display, with the full IP address given in place of its network."""
        is_address = self.transform.takes_addresses and self.transform.secret is None
        return label_of(self.clear) if is_address and self.clear else self.label

    def key_in(self, sketch: SketchSpec, secret: bytes | None) -> Key | None:
        """Returns this key as another sketch of the same field stores it, or None if unknown."""
        if KeyTransform.of(sketch.selection, secret) == self.transform:
            # A sketch that names its keys can still say how light any other key must be.
            has_bound = sketch.masks and sketch.aggregator.key_result
            return self.stored if has_bound or not self.is_untraced else None
        if self.clear is not None and _can_count(sketch, self.clear, secret):
            return stored_key(self.clear, sketch.selection, secret)
        return None


def meanings(
    text: str,
    spelling: Spelling,
    sketch: SketchSpec,
    secret: bytes | None,
    masker: Masker,
    trace: Trace,
) -> list[Meaning]:
    """Returns the stored keys that a user's typed or pasted text may mean, the likeliest first.

    Raises NoSuchKeyError if there is none.
    """
    transform, selection = KeyTransform.of(sketch.selection, secret), sketch.selection

    def meaning(key: Key, clear: bytes | None) -> Meaning:
        """Describes one candidate key, tracing a mask to the real key where that is possible."""
        label, stored = label_of(masker.given(key)), as_bytes(key)
        is_untraced = sketch.masks and is_masked(stored)
        if is_untraced and (traced := trace(label)) is not None:
            stored, is_untraced = as_bytes(traced), False
        if is_masked(key) or clear is None:
            is_clear = (
                transform == KeyTransform() and not is_untraced and not split_shortened(stored)[1]
            )
            clear = stored if is_clear else None
        return Meaning(label, stored, transform, clear, is_untraced)

    found = []
    if spelling != "record" and (shown := _key_shown_as(text, sketch, masker, trace)) is not None:
        found.append(meaning(shown, None))
        if spelling == "label":
            return found
    written = text.encode(errors="surrogateescape")  # which is how a command line has stray bytes
    if spelling == "label" and label_of(written) != text:
        raise NoSuchKeyError(_UNKNOWN_LABEL)
    if _can_count(sketch, written, secret):
        is_network = transform.takes_addresses and "/" in text
        as_written = meaning(
            stored_key(written, selection, secret), None if is_network else written
        )
        # An id can read like a digest, and must not then be shown in clear text.
        found.insert(0 if selection.redact else len(found), as_written)
    if not found:
        raise NoSuchKeyError(
            "This sketch counts networks. Give an address, or a network of its prefix length."
        )
    return found


def _key_shown_as(label: str, sketch: SketchSpec, masker: Masker, trace: Trace) -> Key | None:
    """Parses a pasted digest, or an escaped, masked or shortened key. Other text gives None."""
    if sketch.selection.redact:
        return label if _DIGEST.fullmatch(label) else None
    if printable(label) != label:
        return None
    key, is_cut = key_of(label), bool(split_shortened(label.encode())[1])
    if label_of(key) != label:  # so `C:\build\x64` is no label, as `d` is never escaped
        traced = trace(label) if is_cut else None
        return None if traced is None else masker(traced)
    return key if is_cut or is_masked(key) or key != label.encode() else None


def _can_count(sketch: SketchSpec, key: bytes, secret: bytes | None) -> bool:
    """Tells whether a sketch can have such a key. One with a `prefix` takes only addresses."""
    takes_addresses = KeyTransform.of(sketch.selection, secret).takes_addresses
    return not takes_addresses or is_counted_network(label_of(key), sketch.selection)


def meanings_in(
    text: str,
    spelling: Spelling,
    origin: WindowResult,
    windows: Sequence[WindowResult],
    secret: bytes | None,
) -> list[Meaning]:
    """Returns the keys of `origin`'s sketch that a user's text may mean, narrowed by `windows`.

    Text that may be spelled either way was typed, so it is also tried without the spaces around
    it. If the windows hold one of several candidates, only that one is returned.
    """
    trace = partial(_traced, windows)
    find = partial(meanings, sketch=origin.sketch, secret=secret, masker=origin.masker, trace=trace)
    if spelling != "either":
        return find(text, spelling)
    trimmed, spaced = find(text.strip(), spelling), []
    if text != text.strip() and _can_count(origin.sketch, text.encode(), secret):
        spaced = find(text, spelling)
    if len(trimmed + spaced) == 1:
        return trimmed
    # A Bloom filter may be wrong, so it decides only where nothing else does, and not if overfull.
    for evidence in ("lower_bound", "seen"):
        for meaning in spaced + trimmed:
            for window in windows:
                key = meaning.key_in(window.sketch, secret)
                answer = None if key is None else window.query(key, {})
                is_reliable = getattr(answer, "false_positive_rate", 0) <= _MOST_FALSE_POSITIVES
                if is_reliable and getattr(answer, evidence, False):
                    return [meaning]
    return trimmed + spaced


def _traced(windows: Sequence[WindowResult], label: str) -> Key | None:
    """Returns the real key behind a masked or shortened label, or None if the mask is unknown.

    Raises NoSuchKeyError if it has to search the windows' keys for the label, and finds none.
    """
    key = key_of(label)
    if label_of(key) == label:
        unmasked = (window.unmasked(key) for window in windows)
        return next((each for each in unmasked if each is not key), None)
    for window in windows:
        for group in window.each_result(EVERY_KEY):
            for item in group.result.top or ():
                if label_of(item.key) == label:
                    return window.unmasked(item.key)
    raise NoSuchKeyError(_UNKNOWN_LABEL)
