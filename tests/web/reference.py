"""Writes docs/metrics.md from the declared metrics: python -m tests.web.reference"""

import ast
import inspect
from itertools import pairwise
from pathlib import Path

from consumer.keys import label_of
from consumer.records import Skip
from consumer.web import catalog
from consumer.web.catalog import TAKEN_LABELS

PAGE = Path(__file__).parents[2] / "docs" / "metrics.md"

KEYS = {
    "printable text": "Zürich 8001",
    "the empty key": "",
    "a byte that is not UTF-8": b"\xff",
    "`a`, a line feed, `b`": "a\nb",
    r"the four characters `\xff`": r"\xff",
}


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def metrics(declared, labels="labels"):
    rows = [
        (f"`{each.full_name}`", ", ".join(f"`{name}`" for name in each.labels), each.meaning)
        for each in declared
    ]
    return table(("metric", labels, "meaning"), rows)


def reasons(kind):
    """Each member's text is the docstring that follows it."""
    [declaration] = ast.parse(inspect.getsource(kind)).body
    after = [text for node, text in pairwise(declaration.body) if isinstance(node, ast.Assign)]
    texts = [" ".join(node.value.value.split()) for node in after]
    rows = [(f"`{reason}`", text) for reason, text in zip(kind, texts, strict=True)]
    return table(("reason", "meaning"), rows)


def page():
    keys = table(("key", "label"), [(what, f"`{label_of(key)}`") for what, key in KEYS.items()])
    return f"""\
<!-- Made from the declared metrics by: python -m tests.web.reference -->

# Metrics

`/metrics` answers in Prometheus text or OpenMetrics, as the `Accept` header asks, with gzip on
request. Names that end in `_total` are counters; the rest are gauges. A scrape shows only
checkpointed state and changes nothing. [Security](security.md#http) covers TLS and tokens.

[Scraping](scraping.md) has the lines for Prometheus, and says how to query
[several instances](scraping.md#several-instances).

## Sketches

These carry `stream`, `sketch`, `window` and the sketch's `by` labels. `window` reads as in the
configuration; a calendar window also has its last closed period, as `previous_day` and so on.
Groups past `max_groups` are folded into one whose `by` labels read `__other__`.

{metrics(catalog.OF_GROUPS, "more labels")}

A key's series ends when the key leaves the top, unless the sketch has it in `watch`. A key
that was [seen once](security.md#safe-keys) has none.

## Windows

These carry `stream`, `sketch` and `window`. When Kafka cannot be reached a window freezes and its
lag grows, so an alert of your own should also look at `sketchwatch_window_stale`.

{metrics(catalog.OF_WINDOWS, "more labels")}

An incomplete window's values, and their bounds, are those of the records that it did get. If its
gaps cover all of it, it exports only these gauges. The [runbook](runbook.md#gaps) has the cause
and the remedy for each reason.

## Alerts

The shipped rules read these, which follow each sketch's [`alerts`](alerts.md). An alert's gauge is
there only while its value is out of order, and carries [the alert's labels](alerts.md#labels).

{metrics(catalog.OF_ALERTS, "more labels")}

`by` holds all of a group's labels as one text, such as `region=eu, topic=orders`. The group's own
labels are there too. Those that the rules need for themselves get the prefix `exported_`:
{", ".join(f"`{name}`" for name in sorted(TAKEN_LABELS))}.

## Ingestion

Each process counts its own work since it started. One with `--role serve` has none of these.

{metrics(catalog.OF_INGESTION)}

A sketch skips a record for one of these reasons. Each has a series from the start, so `increase()`
sees the first skip.

{reasons(Skip)}

## Process

{metrics(catalog.OF_PROCESS)}

On Linux there are also the usual `process_*` metrics: CPU time, memory, open files and start time.

## Keys as labels

Different keys have different labels, and a label is printable and never empty. Whatever is not
printable UTF-8 is written byte by byte as `\\xNN`. A joiner between two characters beyond Latin-1
stays, since emoji and some scripts are written with it.

{keys}

A key of more than 200 bytes shows its start, `…` and a digest of all of it. Under `redact` the
label is a keyed digest, and otherwise credentials and personal details are
[masked](security.md#safe-keys). `__none__` stands for an absent field.
"""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
