"""Which key a person means, and what each sketch of the same field calls it.

People type a key as records have it or paste it as it is shown, and often with a stray space. To
ask about the wrong one of these gives a false zero, so each is tried.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from consumer.config.sketch import is_counted_network
from consumer.config.specs import SketchSpec
from consumer.extract.table import Form, stored_key
from consumer.keys import (
    MAX_STORED_BYTES,
    Key,
    as_bytes,
    is_masked,
    key_of,
    label_of,
    split_shortened,
)
from consumer.query.snapshot import Snapshot
from consumer.query.window import EVERY_KEY, WindowResult

_REDACTED = re.compile("[0-9a-f]{24}")


class NoSuchKeyError(Exception):
    """The message never repeats the key."""


class Candidate(NamedTuple):
    """One key that a text may stand for."""

    label: str
    stored: Mapping[str, Key]
    """By sketch. One is left out if the label does not tell what the key is called there."""


def key_labelled(label: str, views: Iterable[WindowResult]) -> Key:
    key = key_of(label)
    if label_of(key) == label:
        return key
    # A label that had to be cut no longer holds its key.
    for view in views:
        for group in view.each_result(EVERY_KEY):
            for item in group.result.top or ():
                if label_of(item.key) == label:
                    return item.key
    raise NoSuchKeyError("No key is shown with this label. Give the key's own text.")


def key_written(text: str, sketch: SketchSpec, secret: bytes | None) -> Key:
    if not _fits(text, sketch, secret):
        raise NoSuchKeyError(
            "This sketch counts networks. Give an address, or a network of its prefix length."
        )
    return stored_key(text, sketch.selection, secret)


class KeyLookup:
    """Of a key of one sketch, in all the stream's sketches that answer for the same field."""

    def __init__(self, origin: WindowResult, snapshot: Snapshot, secret: bytes | None) -> None:
        self._sketch, self._masker, self._secret = origin.sketch, origin.masker, secret
        self._form = Form.of(origin.sketch.selection, secret)
        self.views = [
            view
            for view in snapshot.windows
            if (view.stream, view.sketch.selection.key)
            == (origin.stream, origin.sketch.selection.key)
            and view.sketch.aggregator.answers_keys
        ]

    def labelled(self, label: str) -> Candidate:
        return self._as_shown(label) or self._as_written(label)

    def typed(self, text: str) -> list[Candidate]:
        """The one candidate that the sketches hold. Failing that, all, the likeliest first."""
        trimmed = text.strip()
        likely = self._candidates(trimmed)
        spaced = self._candidates(text) if text != trimmed and self._takes(text) else []
        if len(candidates := [*spaced, *likely]) > 1:
            # A Bloom filter may be wrong, so it decides only where nothing else does.
            for evidence in ("lower_bound", "seen"):
                for candidate in candidates:
                    if self._has(candidate, evidence):
                        return [candidate]
        return [*likely, *spaced]

    def _has(self, candidate: Candidate, evidence: str) -> bool:
        return any(
            getattr(view.query(key, {}), evidence, False)
            for view in self.views
            if (key := candidate.stored.get(view.sketch.name)) is not None
        )

    def _takes(self, text: str) -> bool:
        return _fits(text, self._sketch, self._secret)

    def _candidates(self, text: str) -> list[Candidate]:
        if (shown := self._as_shown(text)) is None:
            return [self._as_written(text)]
        written = [self._as_written(text)] if self._takes(text) else []
        # An id can read like a digest, and must not then be shown in clear text.
        return [*written, shown] if self._sketch.selection.redact else [shown, *written]

    def _as_written(self, text: str) -> Candidate:
        key = key_written(text, self._sketch, self._secret)
        is_network = self._form.takes_addresses and "/" in text
        label = label_of(self._masker.given(key))
        return Candidate(label, self._in_each(key, None if is_network else text))

    def _as_shown(self, label: str) -> Candidate | None:
        """None unless it reads like a digest, a mask, or a shortened or escaped key."""
        if self._sketch.selection.redact:
            is_digest = _REDACTED.fullmatch(label)
            return Candidate(label, self._in_each(label, None)) if is_digest else None
        key: Key = key_of(label)
        if split_shortened(label.encode())[1]:
            key = key_labelled(label, self.views)
        elif label_of(key) != label or (key == label.encode() and not is_masked(key)):
            return None
        label = label_of(self._masker.given(key))
        if self._sketch.masks and is_masked(key):
            found = (view.unmasked(key) for view in self.views)
            key = next((clear for clear in found if clear is not key), key)
        is_whole = len(as_bytes(key)) <= MAX_STORED_BYTES and self._form == Form()
        return Candidate(label, self._in_each(key, key if is_whole else None))

    def _in_each(self, key: Key, text: Key | None) -> dict[str, Key]:
        stored = {}
        for sketch in {view.sketch.name: view.sketch for view in self.views}.values():
            is_alike = Form.of(sketch.selection, self._secret) == self._form
            if self._sketch.masks and is_masked(key):
                # No sketch names it. Those that name keys can still say how light it must be.
                if is_alike and sketch.masks and sketch.aggregator.key_result:
                    stored[sketch.name] = key
            elif is_alike:
                stored[sketch.name] = key
            elif text is not None and _fits(label_of(text), sketch, self._secret):
                stored[sketch.name] = stored_key(text, sketch.selection, self._secret)
        return stored


def _fits(text: str, sketch: SketchSpec, secret: bytes | None) -> bool:
    selection = sketch.selection
    return not Form.of(selection, secret).takes_addresses or is_counted_network(text, selection)
