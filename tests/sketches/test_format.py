"""Stored bytes are a contract. The golden files must open in every release; never rewrite them."""

import copy
import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from sketches import (
    BloomFilter,
    CountMinSketch,
    FrequencySketch,
    Hasher,
    HeavyHitters,
    HyperLogLog,
    LinearCounter,
    SpreadSketch,
)
from sketches.codec import SketchCode, Writer
from sketches.inputs import key_column
from tests.sketches.kinds import FORMS, SECRET, filled, keys, resealed

GOLDEN = Path(__file__).parent / "golden"
STREAMS = {"small": ["key-1", b"\xff", "key-1"], "large": keys(90) + keys(9) * 8 + [b"\xff", "é"]}
every_form = pytest.mark.parametrize("form", FORMS, ids=lambda form: form.name)


@every_form
@pytest.mark.parametrize("size", STREAMS)
def test_golden_files_open_and_are_what_we_write(form, size):
    data = (GOLDEN / "v2" / f"{form.name}.{size}.bin").read_bytes()
    fresh = form.of(STREAMS[size])
    assert form.ask(form.load(data)) == form.ask(fresh)
    assert fresh.to_bytes() == data


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("v1/*")), ids=lambda path: path.stem)
def test_version_1_opens_whole_and_merges_with_new_sketches(path):
    name, size = path.stem.split(".")
    form = next(form for form in FORMS if form.name == name)
    old, fresh = form.load(path.read_bytes()), form.of(STREAMS[size])
    assert (form.ask(old), old) == (form.ask(fresh), fresh)
    for sketch in old, fresh:
        sketch.merge(form.of(keys(30)))
    assert old == fresh


def test_version_1_ordered_keys_as_text_and_not_as_bytes():
    writer = Writer(SketchCode.HeavyHitters)
    writer.uint(8)
    writer.real(3)
    writer.names(key_column([b"\xff", "\uffff"]))
    writer.numbers(np.array([1, 2]))
    writer.real(0)
    data = writer.finish()
    sketch = HeavyHitters.from_bytes(resealed(data[:4] + b"\x01" + data[5:]))
    assert [sketch.bounds(key).estimate for key in (b"\xff", "\uffff")] == [1, 2]
    assert sketch == filled(HeavyHitters(8), ["\uffff", b"\xff", "\uffff"])


@every_form
@pytest.mark.filterwarnings("error")
def test_damage_behind_a_good_checksum_is_refused_or_gives_a_working_sketch(form):
    refused = 0
    for stream in STREAMS.values():
        data = form.of(stream).to_bytes()
        for place in range(6, len(data) - 4, 1 + len(data) // 150):
            for byte in {0, 0x7F, 0xFF, data[place] ^ 1} - {data[place]}:
                try:
                    sketch = form.load(resealed(data[:place] + bytes([byte]) + data[place + 1 :]))
                except ValueError:
                    refused += 1
                    continue
                sketch.merge(sketch)
                assert form.load(sketch.to_bytes()) == sketch
    assert refused


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a sketch"),
        (lambda data: data.hex(), "expected the bytes of a sketch, found str"),
        (lambda data: data[:7], "ends early"),
        (lambda data: data[:-1], "checksum"),
        (lambda data: resealed(data[:4] + b"\x03" + data[5:]), "version 3 .* newer release"),
        (lambda data: HeavyHitters().to_bytes(), "a HyperLogLog, found a HeavyHitters"),
        (lambda data: resealed(data[:5] + b"\xff" + data[6:]), "unknown kind"),
        (lambda data: resealed(data[:-1]), "claims more bytes"),
        (lambda data: resealed(data + b"\0"), "bytes follow"),
        (lambda data: resealed(data[:10] + b"\x3c" + data[11:]), "impossible rank"),
    ],
)
def test_each_kind_of_damage_is_named(damage, message):
    with pytest.raises(ValueError, match=message):
        HyperLogLog.from_bytes(damage(filled(HyperLogLog(8), keys(999)).to_bytes()))


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (CountMinSketch, [0, 2**30, 4, 0, 0, 8, 0, 0, 1]),
        (CountMinSketch, [0, 2**30, 4, 0, 0, 0, 0, 0.0, 1, 2**32, 8]),
        (HeavyHitters, [2**32, 1, 1, 0, 1, 1, 0, 2**32, 1]),
        (HeavyHitters, [9, 1, 1, 0, 1, 1, 0, 1, 4, 127, 127, 127, 127]),
        (BloomFilter, [2**30, 0.01, 2**34, 7, 0, 0, 1]),
        (LinearCounter, [2**34, 0, 0, 1]),
        (HyperLogLog, [22, 0, 0, 1]),
    ],
)
def test_claimed_sizes_are_checked_before_allocating(kind, fields):
    writer = Writer(SketchCode[kind.__name__])
    for field in fields:
        (writer.real if isinstance(field, float) else writer.uint)(field)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="claims more bytes"):
            kind.from_bytes(writer.finish())
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_the_secret_is_needed_to_load_and_is_not_stored():
    sketch = filled(HyperLogLog(secret=SECRET), ["a"])
    assert SECRET not in sketch.to_bytes() + repr(sketch).encode()
    assert HyperLogLog.from_bytes(sketch.to_bytes(), SECRET) == sketch
    for data, secret, message in [
        (sketch.to_bytes(), None, "pass it as secret="),
        (sketch.to_bytes(), b"wrong", "another secret"),
        (HyperLogLog().to_bytes(), SECRET, "without a secret"),
    ]:
        with pytest.raises(ValueError, match=message):
            HyperLogLog.from_bytes(data, secret)


@every_form
def test_a_pickle_works_unless_it_would_hold_the_secret(form):
    sketch = form.of(keys(40))
    assert copy.deepcopy(sketch) == sketch
    if form.secret is None:
        assert pickle.loads(pickle.dumps(sketch)) == sketch


@pytest.mark.parametrize("kind", [Hasher, HyperLogLog, FrequencySketch, SpreadSketch])
def test_a_keyed_sketch_is_not_pickled(kind):
    with pytest.raises(TypeError, match="to_bytes"):
        pickle.dumps(kind(secret=SECRET))


def test_seed_and_secret_each_change_the_hash():
    hashers = [Hasher(seed, secret) for seed in (0, 2**32) for secret in (None, b"a", b"b" * 99)]
    assert len({hasher.hash("key") for hasher in hashers}) == 6


@every_form
def test_an_empty_sketch_is_tiny(form):
    assert form.empty().nbytes == 0
    assert len(form.empty().to_bytes()) < 160


def test_bytes_do_not_depend_on_pythons_hash_seed():
    script = (
        "from tests.sketches.kinds import FORMS, keys\n"
        "for form in FORMS:\n"
        "    sketch = form.of(keys(3000))\n"
        "    sketch.merge_many([form.of(keys(50, 'a')), form.of(keys(50, 'b'))])\n"
        "    print(sketch.to_bytes())"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "12"
    )
    assert first == second


@every_form
def test_threads_may_read_one_sketch(form):
    expected, shared = form.of(keys(3000)), form.of(keys(3000))

    def read(_):
        return form.ask(shared), shared.to_bytes(), shared.copy()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(read, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert results == [(form.ask(expected), expected.to_bytes(), expected)] * 8
