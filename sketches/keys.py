"""Keys: a `str` and its UTF-8 `bytes` are one key.

Sketches that keep keys hold them as *names*: text in which each byte that is not UTF-8 is a
surrogate escape. Callers' text may hold no surrogate, so keys and names are one-to-one.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

Key = str | bytes


class Item(NamedTuple):
    """What is known of one key. `key` is `str` when it is valid UTF-8, else `bytes`."""

    key: Key
    estimate: float
    lower_bound: float


def as_list(keys: Iterable[Any]) -> list[Any]:
    if isinstance(keys, list):
        return keys
    if isinstance(keys, str | bytes) or not np.iterable(keys):
        raise ValueError(f"expected a sequence of keys, found a single {type(keys).__name__}")
    return list(keys)


def key_bytes(key: Key) -> bytes:
    if isinstance(key, bytes):
        return key
    if not isinstance(key, str):
        raise ValueError(f"a key must be str or bytes, not {type(key).__name__}")
    try:
        return key.encode()
    except UnicodeEncodeError:
        raise ValueError("a key holds a lone surrogate, which has no UTF-8 form") from None


def all_text(keys: list[Any]) -> bool:
    """Whether every key is a `str`, checked in C. Raises if one of them has no UTF-8 form."""
    try:
        joined = "".join(keys)
    except TypeError:
        return False
    if not joined.isascii():
        key_bytes(joined)
    return True


def name_of(key: Key) -> str:
    if type(key) is str and key.isascii():
        return key
    return key_bytes(key).decode(errors="surrogateescape")


def names_of(keys: Iterable[Key]) -> list[str]:
    batch = as_list(keys)
    if all_text(batch):
        return batch
    try:
        return list(map(bytes.decode, batch))
    except (TypeError, UnicodeDecodeError):
        return list(map(name_of, batch))


def key_of(name: str) -> Key:
    try:
        name.encode()
    except UnicodeEncodeError:
        return name.encode(errors="surrogateescape")
    return name


def keys_of(names: list[str]) -> Iterable[Key]:
    try:
        "".join(names).encode()
    except UnicodeEncodeError:
        return map(key_of, names)
    return names
