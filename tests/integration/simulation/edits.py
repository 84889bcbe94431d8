"""Edits to the file. Each takes all streams and one of them, and changes them in place."""

import copy

FIRST_FILE = {
    "main": {
        "topics": ["orders", r"^logs\."],
        "format": "json",
        "windows": ["1m"],
        "sketches": {
            "keys": {"type": "frequency"},
            "users": {"type": "frequency", "field": "value.user", "by": {"zone": "value.zone"}},
        },
    }
}
# 1m and 90s have panes of one length. Those of 45s are shorter, and those of 5m longer.
SINGLE_WINDOWS = [["45s"], ["1m"], ["90s"], ["5m"]]
WINDOWS = [*SINGLE_WINDOWS, ["1m", "5m"], ["1m", "90s", "day"], ["day"]]


def edited(streams, chance, choices):
    """Returns the streams after one to three edits at once, and the names of those."""
    streams = copy.deepcopy(streams)
    edits = chance.choices(choices, k=chance.choice([1, 1, 2, 3]))
    for edit in edits:
        edit(streams, streams[chance.choice(sorted(streams))], chance)
    return streams, ", ".join(edit.__name__ for edit in edits)


def windows(streams, stream, chance):
    _set_windows(stream, chance.choice(WINDOWS))


def one_window(streams, stream, chance):
    _set_windows(stream, chance.choice(SINGLE_WINDOWS))


def topics(streams, stream, chance):
    """Adds or removes one, but keeps the first."""
    first, *others = stream["topics"]
    topic = chance.choice([each for each in ("orders", "users", r"^logs\.") if each != first])
    stream["topics"] = [first, *sorted({*others} ^ {topic})]


def another_topic(streams, stream, chance):
    stream["topics"] = ["users" if "orders" in stream["topics"] else "orders"]


def rename_stream(streams, stream, chance):
    [old] = [name for name in streams if streams[name] is stream]
    streams[_unused("stream", streams, chance)] = streams.pop(old)


def move_sketch(streams, stream, chance):
    """Splits the only stream, or moves a sketch to the other one, which may join the two."""
    if len(streams) == 1:
        streams[_unused("stream", streams, chance)] = copy.deepcopy(stream) | {"sketches": {}}
    [other] = [each for each in streams.values() if each is not stream]
    if other["topics"][0] in stream["topics"]:
        sketch = stream["sketches"].pop(chance.choice(sorted(stream["sketches"])))
        sketch.setdefault("windows", stream["windows"])
        other["sketches"][_unused("sketch", other["sketches"], chance)] = sketch
    for name in [name for name in streams if not streams[name]["sketches"]]:
        del streams[name]


def max_groups(streams, stream, chance):
    for sketch in stream["sketches"].values():
        if "by" in sketch:
            sketch["max_groups"] = chance.choice([1, 2, 500])


def rename_sketch(streams, stream, chance):
    sketches = stream["sketches"]
    sketch = sketches.pop(chance.choice(sorted(sketches)))
    if "by" in sketch:
        sketch["by"] = {f"label{chance.randrange(3)}": "value.zone"}
    sketches[_unused("sketch", sketches, chance)] = sketch


def other_sketch(streams, stream, chance):
    """Adds one, or removes one."""
    sketches = stream["sketches"]
    if len(sketches) > 1 and chance.random() < 0.5:
        del sketches[chance.choice(sorted(sketches))]
    else:
        sketches[f"added{chance.randrange(2)}"] = {
            "type": chance.choice(["frequency", "cardinality"])
        }


def field(streams, stream, chance):
    sketch = stream["sketches"][chance.choice(sorted(stream["sketches"]))]
    sketch["field"] = "key" if sketch.get("field", "key") != "key" else "value.user"


def _set_windows(stream, names):
    stream["windows"] = names
    for sketch in stream["sketches"].values():
        sketch.pop("windows", None)


def _unused(prefix, taken, chance):
    return chance.choice([name for n in range(12) if (name := f"{prefix}{n}") not in taken])


KEEPING = [one_window, one_window, topics, rename_stream, rename_sketch, move_sketch, max_groups]
"""The manual promises that these keep every count, alone or together."""
ANY = [*KEEPING, windows, windows, another_topic, other_sketch, field]
