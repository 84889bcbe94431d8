"""Edits to the file. Each takes the only stream's name and settings, and may change both."""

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
# 1m and 90s have panes of one length, so that one extends the other's ring.
WINDOWS = [["1m"], ["90s"], ["1m", "5m"], ["5m"], ["1m", "90s", "day"]]


def edited(streams, chance):
    [(name, stream)] = copy.deepcopy(streams).items()
    edit = chance.choice([windows, topics, rename_stream, rename_sketch, other_sketch, field])
    return {edit(stream, chance) or name: stream}, edit.__name__


def windows(stream, chance):
    stream["windows"] = chance.choice(WINDOWS)


def topics(stream, chance):
    topic = chance.choice(["users", r"^logs\."])
    stream["topics"] = sorted({*stream["topics"]} ^ {topic}, reverse=True)


def rename_stream(stream, chance):
    return f"stream{chance.randrange(3)}"


def rename_sketch(stream, chance):
    sketches = stream["sketches"]
    sketch = sketches.pop(chance.choice(sorted(sketches)))
    if "by" in sketch:
        sketch["by"] = {f"label{chance.randrange(3)}": "value.zone"}
    sketches[f"sketch{chance.randrange(100)}"] = sketch


def other_sketch(stream, chance):
    """Adds one, or removes one."""
    sketches = stream["sketches"]
    if len(sketches) > 1 and chance.random() < 0.5:
        del sketches[chance.choice(sorted(sketches))]
    else:
        sketches[f"added{chance.randrange(2)}"] = {
            "type": chance.choice(["frequency", "cardinality"])
        }


def field(stream, chance):
    sketch = stream["sketches"][chance.choice(sorted(stream["sketches"]))]
    sketch["field"] = "key" if sketch.get("field", "key") != "key" else "value.user"
