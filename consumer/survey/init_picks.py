"""Chooses the sketches that `init` drafts for a stream, each with the question that it answers.

Together they can raise every default alert. An alert compares a key with its own past, so a field
is worth counting even if one of its values always leads.
"""

import re
from collections import Counter
from collections.abc import Container, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from consumer.columns.steps import apply
from consumer.fields import Call, Field, FieldPath, First, encloses, paths_of, scope_of, with_steps
from consumer.masking import PASSWORD_NAME, words_of
from consumer.settings.fields import label_name
from consumer.survey.encoding import UNNAMED
from consumer.survey.profile import AMOUNT, DURATION, ENTITY, FEW, SIZE, Kind, Profile, ending_in

_ALWAYS, _OFTEN, _NEARLY_ALL = 0.995, 0.5, 0.9
_MOST_ACTORS = 4
_ENOUGH_KEYS = 3
"""Fields not known to name a user, client or the like are drafted only up to this many keys."""
_LEAST_KEYS = 10
_LEAST_RESENDS = 3
_MOST_ROUTES = 100
_RATIO_EPSILON = 0.001  # a tenth of the default's memory, and still exact for 1,000 keys

_EVENT_ID = re.compile(
    r"^(?:id|uuid|guid)$|(?:event|message|msg|request|req|idempotency|dedup\w*)_?(?:id|uuid|key)$"
)
_ANY_ID = re.compile(r"(?:id|key|ref|reference|number|no)$")
_OF_ONE_TRACE = re.compile(r"(?:trace|parent|parent_span|correlation)_?id$")
_ATTEMPT = re.compile("attempt|retr[yi]|redeliver|resen[dt]")
_DESTINATION = re.compile(r"^(?:s|d)_|dst|dest|server|upstream|target|backend|local|resp|host")
_PORT = ending_in("(?:d|dst|dest|destination|resp)_?(?:port|p)")
_ROUTE = ending_in(
    "route|endpoint|operation|handler|rpc|procedure|(?:span|operation|method)s?_name"
)
_REFERRER = re.compile("refer|origin|redirect")
_SAMPLING = ending_in("sampl(?:e|ing|er)_?(?:rate|interval|ratio)")
_MAY_BE_MINUS_ONE = re.compile("processing_time$")  # AWS's load balancers, if no target answers
_STATUS = ending_in(
    "status|(?:status|response|http|result)_?code|^code|result|outcome|level|severity(?:_text)?"
)
_FAILURE, _SUCCESS = "(?i)^err|error|fail|fatal|^crit", "^(?:ok|info|succe.*)$"
_CODE = ending_in("version|status|code|port|attempt|count|partition")
_NO_KEYS = (_EVENT_ID, _OF_ONE_TRACE, _ROUTE, _CODE, DURATION, SIZE, AMOUNT)
# In both lists, the most telling word comes first.
_GROUPINGS = ("service", "tenant", "region", "country", "app", "namespace", "env", "source", "type")
_OUTCOMES = ("status", "severity_text", "level", "op", "event", "action", "result", "type")

_ROUTE_STEP = Call("route")
_WITHOUT_NUMBERS = Call("replace", (r"[\w-]*\d[\w-]*", "N"))


class Pick(NamedTuple):
    """A pick is one drafted sketch. Its settings are as in a file, but may hold parsed fields."""

    reason: str
    settings: dict[str, Any]


class Chooser:
    """A chooser decides which sketches `init` drafts for a stream, and keeps them in `picks`."""

    def __init__(self, profiles: Sequence[Profile], *, by_topic: bool) -> None:
        """Sets aside the fields that are too rare or may be secret, and finds copies of the key."""
        self.picks: dict[str, Pick] = {}
        self.others = list(profiles)
        """These are the fields that no pick uses."""
        self._by = {"topic": FieldPath("topic")} if by_topic else {}
        self._private = [each for each in profiles if each.is_private]
        common = [each for each in profiles if each.present >= _OFTEN and not _may_be_secret(each)]
        self._fields = [each for each in common if _root(each) != "key"]
        self._key_parts = [p for p in common if _root(p) == "key" and not scope_of([p.field])]
        self._twins = [each for each in self._fields if self._is_record_key(each)]
        self._is_change = any(isinstance(each.field, First) for each in profiles)

    def choose(self, *, has_records: bool) -> None:
        """Fills `picks` with the sketches to draft, starting with those that alerts need most."""
        if not has_records:
            self._add_generic("top_keys", "Which record keys are hot?", "frequency", "key")
            self._add_generic("distinct_keys", "How many record keys?", "cardinality", "key")
        keys, route = self._keys(), self._route()
        self._count_record_keys()
        for key in keys:
            if key not in self._twins:
                self._count(key, f"Which {key.name} is busiest?")
        self._count_networks_and_scanners(keys, route)
        if route and route not in self._twins:
            self._count(route, "Which routes are asked for most?")
        status = self._count_errors(keys, route)
        if outcome := None if status else self._outcome(keys, route):
            self._count(outcome, f"How does the traffic divide by {outcome.name}?")
        self._count_distinct(keys)
        self._weigh(keys)
        self._measure(route)
        self._count_repeats()
        if not (keys or route or outcome):
            self._count_messages()
        if not self.picks:
            self._add_generic("sizes", "How large are the records?", "quantile", "size")
        self._add_generic("partitions", "Is the load even?", "frequency", "partition")

    def _add_generic(self, name: str, reason: str, type: str, field: str) -> None:
        """Drafts a sketch of the key, size or partition, which needs no knowledge of payloads."""
        by = {"by": "topic"} if self._by else {}
        self.picks[name] = Pick(reason, {"type": type, "field": field, **by})

    def _keys(self) -> list[Profile]:
        """Returns the fields that say who or what the records are about, the best first."""
        clients = [each for each in self._of_kind(Kind.ADDRESS) if each.distinct > 1]
        clients.sort(key=lambda each: (each.is_named(_DESTINATION), -each.distinct))
        # A handful of large records is too few to show that a field never changes.
        unsure = [each for each in self._of_kind(Kind.CONSTANT) if each.most < _LEAST_KEYS]
        varied = self._of_kind(Kind.ID, Kind.UNIQUE, Kind.CATEGORY, Kind.PRIVATE)
        actors = [each for each in varied + unsure if each.is_named(ENTITY)]
        actors.sort(key=lambda each: (each.is_private, -each.present))
        keys: list[Profile] = []
        for actor in actors:
            if not any(_go_together(actor, key) for key in keys):
                keys.append(actor)
        keys = [*clients[:1], *keys][:_MOST_ACTORS]
        for other in (*clients[1:], *self._of_kind(Kind.ID), *self._of_kind(Kind.CATEGORY)):
            is_fit = other.distinct >= _LEAST_KEYS and not other.is_named(*_NO_KEYS)
            is_new = other not in keys and not any(_go_together(other, key) for key in keys)
            if is_fit and is_new and len(keys) < _ENOUGH_KEYS and not self._is_resent(other):
                keys.append(other)
        return keys

    def _route(self) -> Profile | None:
        """Returns the field that says what a request asks for, if there is one."""
        named = [each for each in self._of_kind(Kind.CATEGORY, Kind.ID) if each.is_named(_ROUTE)]
        paths = [each for each in self._of_kind(Kind.PATH) if not each.is_named(_REFERRER)]
        return max(paths or named, key=lambda each: each.present, default=None)

    def _is_record_key(self, field: Profile) -> bool:
        """Tells whether a field has the same values as the record key, apart from a prefix."""
        if len(self._key_parts) != 1 or scope_of([field.field]):
            return False
        [key] = self._key_parts
        pairs = zip(key.column.keyed.objects, field.column.keyed.objects, strict=True)
        same = sum(one in other or other in one for one, other in pairs if one and other)
        fewer, more = sorted((field.distinct, key.distinct))
        return fewer >= _NEARLY_ALL * more and same >= _NEARLY_ALL * key.counts.total()

    def _lists_record_keys(self) -> bool:
        """Tells whether the hottest record keys are worth a sketch, which ids of events are not."""
        if any(map(_is_actor, self._twins)):
            return True
        is_event_id = not self._is_change and any(each.is_named(_EVENT_ID) for each in self._twins)
        is_resent = any(map(self._is_resent, self._twins or self._key_parts))
        return not (is_event_id or is_resent or any(map(_never_repeats, self._key_parts)))

    def _is_resent(self, id: Profile) -> bool:
        """Tells whether a field's values repeat only where a whole record was sent again.

        Such a record may have a new time and attempt, and is otherwise like the first.
        """
        total, scope = id.counts.total(), scope_of([id.field])
        has_hot_value = id.most > _LEAST_KEYS + total / 50
        has_some_repeats = total / 2 < id.distinct <= total - _LEAST_RESENDS
        if self._is_change or has_hot_value or not has_some_repeats:
            return False
        has_evidence = False
        for other in self._fields:
            if other is id or _root(other) != "value" or scope_of([other.field]) != scope:
                continue
            pairs = zip(id.column.keyed.objects, other.column.keyed.objects, strict=True)
            changes = len({pair for pair in pairs if pair[0] is not None}) - id.distinct
            if changes <= (1 - _NEARLY_ALL) * (total - id.distinct):
                has_evidence |= other.most < total / 2
            elif other.kind is not Kind.TIME and not other.is_named(_ATTEMPT):
                return False
        return has_evidence

    def _count_record_keys(self) -> None:
        """Drafts a sketch of the hottest record keys, named for what they identify, like users."""
        if self._key_parts and self._lists_record_keys():
            name = next((each.name for each in self._twins if _is_actor(each)), "keys")
            same = f" They are the same as {self._twins[0].name}." if self._twins else ""
            reason = f"Which record keys are hot? Each one lands on a single partition.{same}"
            self._add_for_record_key(f"top_{name}", reason, "frequency")
            self._use(*self._twins)

    def _count_distinct(self, keys: Sequence[Profile]) -> None:
        """Drafts distinct counts of the record key, and of one other field with many values."""
        # Counting a field that copies the record key also shows when that field goes missing.
        twin = [key for key in keys if key in self._twins][:1]
        varied = [key for key in keys if key not in self._twins and key.kind is not Kind.CATEGORY]
        if self._key_parts and not twin:
            self._add_for_record_key("distinct_keys", "How many record keys?", "cardinality")
        for key in twin + varied[:1]:
            reason = f"How many different values of {key.name} are there?"
            self._add(f"distinct_{key.name}", reason, "cardinality", key)

    def _count(self, key: Profile, question: str) -> None:
        """Drafts a sketch of a field's most frequent values, with `question` as its comment."""
        facts = f"The sample has {key.distinct:,} different ones"
        if self._is_private(key):
            facts += ", which look personal or secret"
        elif _field_to_count(key) != key.field:
            facts += "; `route` takes the ids and queries out"
        self._add(f"top_{key.name}", f"{question} {facts}.", "frequency", key)

    def _count_networks_and_scanners(self, keys: Sequence[Profile], route: Profile | None) -> None:
        """Drafts sketches of the busiest networks, and of clients that try many paths or ports."""
        if not keys:
            return
        client, partners = keys[0], self._of_kind(Kind.PATH) if route else []
        if client.kind is Kind.ADDRESS:
            reason = "Which network is busiest? A flood may be spread over its addresses."
            self._add("top_networks", reason, "frequency", client, prefix=24, prefix6=48)
            ports = [each for each in self._fields if each.is_named(_PORT)]
            partners += [*self._of_kind(Kind.ADDRESS), *ports, *keys]
        partners.sort(key=lambda each: each is not route)
        for partner in partners:
            if partner is not client and not partner.is_private and _lines_up(client, partner):
                reason = f"Which {client.name} tries the most different values of {partner.name}?"
                self._add("scanners", reason, "spread", client, of=partner.field)
                return

    def _count_errors(self, keys: Sequence[Profile], route: Profile | None) -> Profile | None:
        """Drafts a sketch of the error rate per tenant or the like. Returns the status field."""
        actors = [each for each in keys if each.is_named(ENTITY) and each.kind is not Kind.ADDRESS]
        actors.sort(key=lambda each: each.distinct)  # a tenant's rate says more than one user's
        candidates = list(filter(None, [*actors, route, *keys]))
        for status in self._of_kind(Kind.CATEGORY, Kind.CONSTANT):
            # A key with a list of statuses would count as failed if any of them was.
            key = next((each for each in candidates if _may_group(status, each)), None)
            if key and (test := _failure_test(status)):
                reason = f"Which {key.name} has the highest share of errors in {status.name}?"
                when = {next(paths_of(status.field)): test}
                self._add("errors", reason, "ratio", key, when=when, epsilon=_RATIO_EPSILON)
                self._use(status)
                return status
        return None

    def _outcome(self, keys: Sequence[Profile], route: Profile | None) -> Profile | None:
        """Returns a field with few values, such as a status, to break the traffic down by."""
        categories = [each for each in self._categories() if each not in (*keys, route)]
        any_other = None if keys else next(iter(categories), None)
        return _first_named(_OUTCOMES, categories) or any_other

    def _weigh(self, keys: Sequence[Profile]) -> None:
        """Drafts a sketch that ranks `keys[0]` by bytes, if nearly every record states a size."""
        sizes = (each for each in self._of_kind(Kind.NUMBER) if each.is_named(SIZE))
        size = next((s for s in sizes if s.present >= _ALWAYS and not _has_negatives(s)), None)
        if not (keys and size and _lines_up(keys[0], size)):
            return
        reason = f"Which {keys[0].name} adds up to the most {size.name}?"
        rate = next((each for each in self._fields if each.is_named(_SAMPLING)), None)
        if rate:
            reason += f" The records are samples, so multiply each sum by its {rate.name}."
        group = rate if rate and rate.distinct <= FEW and _may_group(rate, size) else None
        name = f"{size.name}_by_{keys[0].name}"
        self._add(name, reason, "frequency", keys[0], group, weight=size.field)
        self._use(size)

    def _measure(self, route: Profile | None) -> None:
        """Drafts a quantile sketch of a latency, size or the like, by route if routes are few."""
        numbers = self._of_kind(Kind.NUMBER)
        # A whole number with no telling name may well be an id or a counter.
        ranked = [
            *(each for each in numbers if each.is_duration),
            *(each for each in numbers if each.is_named(SIZE, AMOUNT)),
            *(each for each in numbers if np.nansum(each.column.numbers % 1)),
        ]
        if not ranked:
            return
        number, where = ranked[0], None
        reason = f"What is the median of {number.name}, and its 90th and 99th percentile?"
        is_never_negative = number.is_duration or number.is_named(SIZE)
        if is_never_negative and (_has_negatives(number) or number.is_named(_MAY_BE_MINUS_ONE)):
            reason += " A negative value means that nothing was measured."
            where = {next(paths_of(number.field)): {"gte": 0}}
        groups = [each for each in self._categories() if _may_group(each, number)]
        has_routes = route and _has_few_routes(route) and _may_group(route, number)
        group = route if has_routes else _first_named(_GROUPINGS, groups)
        self._add(f"{number.name}_quantiles", reason, "quantile", number, group, where=where)

    def _count_repeats(self) -> None:
        """Drafts a sketch of the share of duplicate records, if each has an id of its own."""
        if self._is_change:  # in a table's changes, an id comes again with every update
            return
        ids = [
            each
            for each in self._of_kind(Kind.UNIQUE, Kind.ID)
            if each.present >= _NEARLY_ALL and not each.is_named(ENTITY, _OF_ONE_TRACE)
        ]
        named = (p for p in ids if p.is_named(_EVENT_ID) and p.distinct > p.counts.total() / 2)
        unique = (each for each in ids if each.is_named(_ANY_ID) and _never_repeats(each))
        resent = filter(self._is_resent, sorted(ids, key=lambda each: not each.is_named(_ANY_ID)))
        reason = "What share of records comes twice? Their {} looks unique."
        if id := next(chain(named, resent, unique), None):
            self._add("duplicates", reason.format(id.name), "duplicates", id, missing=None)
        elif self._key_parts and not self._lists_record_keys():
            self._add_for_record_key("duplicates", reason.format("key"), "duplicates")

    def _count_messages(self) -> None:
        """Drafts a sketch of the commonest log messages, if they repeat but for their numbers."""
        for text in self._of_kind(Kind.TEXT, Kind.UNIQUE):
            is_message = text.kind is Kind.TEXT or _is_whole_value(text)
            if is_message and 2 * len(_counts_after(_WITHOUT_NUMBERS, text)) < text.counts.total():
                reason = "Which messages are most common? Those that differ in numbers are one."
                field = with_steps(text.field, _WITHOUT_NUMBERS)
                self._add("top_messages", reason, "frequency", text, field=field)
                return

    def _add_for_record_key(self, name: str, reason: str, type: str) -> None:
        """Drafts a sketch of the whole record key, combining its fields if it has several."""
        parts = self._key_parts
        field = tuple(each.field for each in parts) if parts[1:] else parts[0].field
        rarest = min(parts, key=lambda each: each.present)
        is_private = any(map(self._is_private, parts + self._twins))
        self._add(name, reason, type, rarest, field=field, redact=is_private)
        self._use(*parts)

    def _add(
        self,
        name: str,
        reason: str,
        type: str,
        key: Profile,
        group: Profile | None = None,
        **more: Any,
    ) -> None:
        """Drafts a sketch of the field `key`, with `group` as a `by` label and `reason` as comment.

        `more` has further settings, and None leaves one out.
        """
        by = self._by | ({label_name(group.name): _field_to_count(group)} if group else {})
        settings = {"type": type, "field": _field_to_count(key), **more, "by": by}
        if type != "quantile":
            settings.setdefault("missing", "count" if key.present < _ALWAYS else None)
            settings.setdefault("redact", self._is_private(key))
        given = {setting: value for setting, value in settings.items() if value}
        self.picks[unused(name, self.picks)] = Pick(reason, given)
        self._use(key, group)

    def _use(self, *fields: Profile | None) -> None:
        """Takes fields off the list of those that no drafted sketch uses."""
        self.others = [each for each in self.others if each not in fields]

    def _of_kind(self, *kinds: Kind) -> list[Profile]:
        return [each for each in self._fields if each.kind in kinds]

    def _categories(self) -> list[Profile]:
        """Returns the fields that have few distinct values and do not look private."""
        return [each for each in self._of_kind(Kind.CATEGORY) if not self._is_private(each)]

    def _is_private(self, field: Profile) -> bool:
        """Tells whether a field looks private, or mostly has the values of one that does."""
        shared = (len(field.counts.keys() & other.counts.keys()) for other in self._private)
        return field.is_private or any(2 * values > field.distinct for values in shared)


def unused(name: str, taken: Container[str]) -> str:
    """Returns the name, with a number after it if it is taken."""
    numbered = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(each for each in numbered if each not in taken)


def _first_named(words: Sequence[str], profiles: Sequence[Profile]) -> Profile | None:
    """Returns a field whose name contains one of `words`, preferring the words that come first."""
    return next(
        (each for word in words for each in profiles if f"_{word}_" in f"_{each.name}_"), None
    )


def _root(profile: Profile) -> str:
    """Returns where in a record a field lies, such as "key", "value" or "header"."""
    return next(paths_of(profile.field)).root


def _is_actor(profile: Profile) -> bool:
    """Tells whether a field says who is behind a record, as an IP address or a user id does."""
    return profile.kind is Kind.ADDRESS or profile.is_named(ENTITY)


def _is_whole_value(profile: Profile) -> bool:
    """Tells whether a field stands for the record's value itself, with no name of its own."""
    return _root(profile) == "value" and profile.name == "value"


def _may_be_secret(profile: Profile) -> bool:
    """Tells whether a field might hold passwords although its name does not say so.

    That goes for an unnamed CSV column of words, and for whole lines whose header names a password.
    """
    if profile.name.startswith(UNNAMED) and profile.name.removeprefix(UNNAMED).isdigit():
        return profile.kind not in (Kind.ADDRESS, Kind.PATH, Kind.NUMBER, Kind.TEXT)
    if not _is_whole_value(profile) or re.search(rb"\d", header := next(iter(profile.counts))):
        return False
    columns = re.split(r"[^\w-]+", header.decode(errors="replace"))
    return any(PASSWORD_NAME.search(words_of(column)) for column in columns)


def _failure_test(status: Profile) -> dict[str, Any] | None:
    """Returns the `when` test that matches failed records, if the field is a status or level."""
    if not status.is_named(_STATUS):
        return None
    codes = status.column.numbers
    if np.count_nonzero((codes >= 100) & (codes < 600)) > _OFTEN * status.counts.total():
        return {"gte": 500}
    words = (text.decode(errors="replace") for text in status.counts)
    is_verdict = any(re.search(f"{_FAILURE}|{_SUCCESS}", word) for word in words)
    return {"matches": _FAILURE} if is_verdict else None


def _never_repeats(profile: Profile) -> bool:
    return profile.distinct >= _ALWAYS * profile.counts.total()


def _has_negatives(profile: Profile) -> bool:
    return bool((profile.column.numbers < 0).any())


def _counts_after(step: Call, profile: Profile) -> Counter[bytes]:
    """Returns how often each value occurs in the sample, once a step has been applied."""
    return Counter(apply(step, profile.column).keys.drop_null().tolist())


def _has_few_routes(route: Profile) -> bool:
    """Tells whether nearly all requests go to so few routes that the route can be a `by` label."""
    counts = _counts_after(_ROUTE_STEP, route)
    commonest = sum(times for _, times in counts.most_common(_MOST_ROUTES))
    return commonest >= _NEARLY_ALL * counts.total() and 2 * len(counts) < counts.total()


def _field_to_count(profile: Profile) -> Field:
    """Returns the field as a drafted sketch should count it: URLs lose their ids and queries."""
    if profile.kind is not Kind.PATH or _counts_after(_ROUTE_STEP, profile) == profile.counts:
        return profile.field
    return with_steps(profile.field, _ROUTE_STEP)


def _lines_up(one: Profile, other: Profile) -> bool:
    """Tells whether one sketch can read both fields, which it cannot from two different lists."""
    return _may_group(one, other) or _may_group(other, one)


def _may_group(group: Profile, measured: Profile) -> bool:
    """Tells whether `group` can be a `by` label, having one value for each value of `measured`."""
    return encloses(scope_of([group.field]), scope_of([measured.field]))


def _go_together(one: Profile, other: Profile) -> bool:
    """Tells whether two fields identify the same thing, as a user's id and name do."""
    if scope_of([one.field]) != scope_of([other.field]) or Kind.UNIQUE in (one.kind, other.kind):
        return False
    pairs = set(zip(one.column.keyed.objects, other.column.keyed.objects, strict=True))
    return len(pairs) <= 1.02 * min(one.distinct, other.distinct) + 1
