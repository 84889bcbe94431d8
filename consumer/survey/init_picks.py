"""Chooses a few sketches for a stream's fields, each with its reason."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from consumer.columns.steps import apply
from consumer.config.values import label_name
from consumer.fields import (
    Call,
    Composite,
    Field,
    FieldPath,
    First,
    Step,
    encloses,
    paths_of,
    scope_of,
)
from consumer.survey.profile import AMOUNT, DURATION, ENTITY, FEW, SIZE, Kind, Profile

_ALWAYS, _OFTEN = 0.995, 0.5
_MOST_KEYS = 3
_REPEATS = 3
_USUAL_LEAD = 0.15
_OF_ONE_REQUEST = re.compile(r"(trace|span|request|correlation)_?id$")
# Most telling first.
_GROUPINGS = ("service", "tenant", "region", "country", "app", "namespace", "env", "source", "type")
_OUTCOMES = (
    "status",
    "severity_text",
    "level",
    "op",
    "event",
    "action",
    "result",
    "type",
    "method",
)
_EVENT_IDS = ("id", "uuid", "event_id", "message_id", "msg_id", "idempotency_key")


@dataclass(frozen=True)
class Pick:
    name: str
    reason: str
    settings: dict[str, Any]
    """As in a file, but with fields in place of their text."""


@dataclass
class Picks:
    sketches: list[Pick] = field(default_factory=list)
    used: set[Field] = field(default_factory=set)


def choose(profiles: Sequence[Profile], *, by_topic: bool) -> Picks:
    return _Chooser(profiles, by_topic).choose()


class _Chooser:
    def __init__(self, profiles: Sequence[Profile], by_topic: bool) -> None:
        self._private = [each for each in profiles if each.is_private]
        self._key_parts = [each for each in profiles if _root(each) == "key"]
        self._fields = [
            each for each in profiles if each.present >= _OFTEN and _root(each) != "key"
        ]
        self._by = {"topic": FieldPath("topic")} if by_topic else {}
        self._is_change = any(isinstance(each.field, First) for each in profiles)
        self._picks = Picks()

    def choose(self) -> Picks:
        keys = self._keys()
        path = max(self._of_kind(Kind.PATH), key=lambda each: each.present, default=None)
        self._count_record_keys(keys)
        for key in keys:
            self._count(key, f"Which {key.name} is busiest?")
        if path:
            self._count(path, "Which pages are asked for most?")
        if outcome := self._outcome(keys):
            self._count(outcome, f"How does the traffic divide by {outcome.name}?")
        if keys:
            self._count_distinct(keys[0])
        if keys and path and _lines_up(keys[0], path):
            reason = f"Which {keys[0].name} tries the most different paths?"
            self._add("scanners", reason, "spread", keys[0], of=path.field)
        self._measure(keys, path)
        self._count_repeats()
        if not keys and not path and not outcome:
            self._count_messages()
        return self._picks

    def _keys(self) -> list[Profile]:
        """Who or what the records are about. Of two fields that go together, one is enough."""

        def rank(each: Profile) -> tuple[bool, bool, bool, float]:
            is_lopsided = 2 * each.most > each.counts.total()
            merit = each.present + 1 - each.distinct / each.counts.total()
            return each.kind is not Kind.ADDRESS, not each.is_named(ENTITY), is_lopsided, -merit

        def is_key(each: Profile) -> bool:
            if each.is_named(ENTITY):
                return each.kind in (Kind.ID, Kind.UNIQUE, Kind.CATEGORY, Kind.PRIVATE)
            if each.kind is Kind.UNIQUE:
                is_key = each.most >= _REPEATS and each.name not in _EVENT_IDS
            else:
                is_key = each.kind in (Kind.ADDRESS, Kind.ID) and each.distinct > 1
            return is_key and not each.is_named(_OF_ONE_REQUEST)

        keys: list[Profile] = []
        for candidate in sorted(filter(is_key, self._fields), key=rank):
            if len(keys) < _MOST_KEYS and not any(_go_together(candidate, key) for key in keys):
                keys.append(candidate)
        return keys

    def _count_record_keys(self, keys: Sequence[Profile]) -> None:
        parts = [each for each in self._key_parts if not scope_of([each.field])]
        if not parts or parts[0].present < _OFTEN:
            return
        if len(parts) == 1 and any(parts[0].counts == key.counts for key in keys):
            return
        whole = Composite(tuple(each.field for each in parts)) if parts[1:] else parts[0].field
        more: dict[str, Any] = {"field": whole, "redact": any(map(self._is_private, parts))}
        reason = "Which record keys are hot? Each one lands on a single partition."
        self._add("top_keys", reason, "frequency", min(parts, key=lambda p: p.present), **more)
        if not keys:
            self._add("distinct_keys", "How many are there?", "cardinality", parts[0], **more)
        self._picks.used.update(each.field for each in parts)

    def _count(self, key: Profile, question: str) -> None:
        facts = f"The sample has {key.distinct:,} different ones"
        if self._is_private(key):
            facts += ", which look personal or secret"
        elif Call("route") in _steps(key):
            facts += "; `route` takes the ids and queries out"
        alerts = None
        is_somebody = key.kind is Kind.ADDRESS or key.is_named(ENTITY)
        if not is_somebody and key.kind is not Kind.CATEGORY and _lead(key) > _USUAL_LEAD:
            facts, alerts = f"{facts}. One leads as it is, so that is no alert", {"share": False}
        self._add(f"top_{key.name}", f"{question} {facts}.", "frequency", key, alerts=alerts)

    def _count_distinct(self, key: Profile) -> None:
        group = self._grouping(key)
        each = f", in each {group.name}? That field has {group.distinct} values." if group else "?"
        reason = f"How many different values of {key.name} are there{each}"
        self._add(f"distinct_{key.name}", reason, "cardinality", key, group)

    def _measure(self, keys: Sequence[Profile], path: Profile | None) -> None:
        numbers = [each for each in self._of_kind(Kind.NUMBER) if each.present >= _ALWAYS]
        weights = (each for each in numbers if each.is_named(SIZE, AMOUNT) and _least(each) >= 0)
        weight = next(weights, None)
        if keys and weight and _lines_up(keys[0], weight):
            name, reason = keys[0].name, f"Which {keys[0].name} adds up to the most {weight.name}?"
            self._picks.used.add(weight.field)
            self._add(
                f"{weight.name}_by_{name}", reason, "frequency", keys[0], weight=_read(weight)
            )
        timed = (each for each in numbers if each.is_named(DURATION))
        if number := next(timed, weight or next(iter(numbers), None)):
            has_few_routes = path and len(_routes(path)) <= FEW and _may_group(path, number)
            group = path if has_few_routes else self._grouping(number)
            reason = f"What is the median of {number.name}, and its 90th and 99th percentile?"
            self._add(f"{number.name}_quantiles", reason, "quantile", number, group)

    def _count_repeats(self) -> None:
        """In a table's changes, an id comes again with every update."""
        for each in () if self._is_change else self._of_kind(Kind.UNIQUE):
            if each.name in _EVENT_IDS and each.present >= _ALWAYS:
                reason = f"What share of records comes twice? Their {each.name} looks unique."
                self._add("duplicates", reason, "duplicates", each)
                return

    def _count_messages(self) -> None:
        for each in self._of_kind(Kind.TEXT, Kind.UNIQUE)[:1]:
            if each.kind is Kind.TEXT or not any(p.steps for p in paths_of(each.field)):
                alike = _then(each.field, Call("replace", (r"\d+", "N")))
                reason = "Which messages are most common? Those that differ in numbers are one."
                self._add(
                    "top_messages", reason, "frequency", each, field=alike, alerts={"share": False}
                )

    def _add(
        self,
        name: str,
        reason: str,
        type: str,
        key: Profile,
        group: Profile | None = None,
        **more: Any,
    ) -> None:
        by = self._by | ({label_name(group.name): _read(group)} if group else {})
        settings: dict[str, Any] = {"type": type, "field": _read(key), "of": None, "weight": None}
        settings["by"] = by
        if type != "quantile":
            settings["missing"] = "count" if key.present < _ALWAYS else None
            settings["redact"] = self._is_private(key)
        taken = {pick.name for pick in self._picks.sketches}
        given = {setting: value for setting, value in (settings | more).items() if value}
        self._picks.sketches.append(Pick(unused(name, taken), reason, given))
        self._picks.used.update(each.field for each in (key, group) if each)

    def _of_kind(self, *kinds: Kind) -> list[Profile]:
        return [each for each in self._fields if each.kind in kinds]

    def _categories(self, apart_from: Sequence[Profile]) -> list[Profile]:
        categories = self._of_kind(Kind.CATEGORY)
        return [c for c in categories if c not in apart_from and not self._is_private(c)]

    def _grouping(self, measured: Profile) -> Profile | None:
        groups = [each for each in self._categories([measured]) if _may_group(each, measured)]
        return _first_named(_GROUPINGS, groups)

    def _outcome(self, keys: Sequence[Profile]) -> Profile | None:
        categories = self._categories(keys)
        return _first_named(_OUTCOMES, categories) or next(iter(categories), None)

    def _is_private(self, each: Profile) -> bool:
        """A record's key, say, is often a copy of a field whose name gives it away."""
        copies = (len(each.counts.keys() & other.counts.keys()) for other in self._private)
        return each.is_private or any(2 * n > each.distinct for n in copies)


def unused(name: str, taken: set[str]) -> str:
    names: Iterator[str] = (f"{name}_{n}" if n > 1 else name for n in range(1, len(taken) + 2))
    return next(each for each in names if each not in taken)


def _first_named(words: Sequence[str], profiles: Sequence[Profile]) -> Profile | None:
    return next(
        (each for word in words for each in profiles if f"_{word}_" in f"_{each.name}_"), None
    )


def _root(profile: Profile) -> str:
    return next(paths_of(profile.field)).root


def _least(profile: Profile) -> float:
    return float(np.nanmin(profile.column.numbers))


def _routes(path: Profile) -> Counter[bytes]:
    return Counter(apply(Call("route"), path.column).keys.drop_null().tolist())


def _lead(profile: Profile) -> float:
    """The share of the most common key."""
    counts = _routes(profile) if profile.kind is Kind.PATH else profile.counts
    return max(counts.values()) / counts.total()


def _steps(profile: Profile) -> tuple[Step, ...]:
    """Those that make its values fit to be counted."""
    if profile.kind is Kind.ADDRESS:
        return profile.address_steps or ()
    if profile.kind is Kind.PATH:
        has_queries = any(b"?" in text for text in profile.counts)
        return (
            (Call("route"),)
            if has_queries or len(_routes(profile)) < 0.9 * profile.distinct
            else ()
        )
    if profile.kind is Kind.NUMBER and profile.counts[b"-"]:  # an access log's zero
        return (Call("replace", ("^-$", "0")),)
    return ()


def _read(profile: Profile) -> Field:
    return _then(profile.field, *_steps(profile))


def _then(field: Field, *steps: Step) -> Field:
    paths = tuple(path.then(*steps) for path in paths_of(field))
    return First(paths) if paths[1:] else paths[0]


def _lines_up(one: Profile, other: Profile) -> bool:
    return _may_group(one, other) or _may_group(other, one)


def _may_group(group: Profile, measured: Profile) -> bool:
    return encloses(scope_of([group.field]), scope_of([measured.field]))


def _go_together(one: Profile, other: Profile) -> bool:
    """Whether either all but tells the other, as a user's id and address do."""
    if scope_of([one.field]) != scope_of([other.field]) or Kind.UNIQUE in (one.kind, other.kind):
        return False
    pairs = set(zip(one.column.keyed.objects, other.column.keyed.objects, strict=True))
    return len(pairs) <= 1.02 * min(one.distinct, other.distinct) + 1
