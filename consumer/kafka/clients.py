"""Makes librdkafka's clients with the user's security settings, and watches their connections."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, ThrottleEvent
from confluent_kafka.admin import AdminClient

from consumer.config.specs import Config, MskSpec
from consumer.runtime import (
    SECOND,
    BackgroundCall,
    Clock,
    PendingError,
    SketchwatchError,
    StartOverError,
    Timer,
    UnavailableError,
    UsageError,
    in_thread,
    steady_clock,
)

log = logging.getLogger(__name__)

_Client = TypeVar("_Client")

LOOK_UP_TIMEOUT = 2.0
_SPARE_SECONDS = 3

CAP = "receive.message.max.bytes"
"""A client stops at a response that is larger than this, or at a zstd batch that unpacks to more.

The other codecs need no cap, since they unpack to about 1,000 times their size at most.
"""

_DEFAULTS = {
    "client.id": "sketchwatch",
    # librdkafka would go back to the bootstrap servers after each refused login, without a pause,
    # and so use up a broker's limit on logins. A client that has lost its brokers is replaced.
    "metadata.recovery.strategy": "none",
}
_CONSUMER_RULES = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    "allow.auto.create.topics": False,
    # It limits nothing in a consumer, but `fetch.max.bytes` may not be less.
    "message.max.bytes": 1000,
}
_TIMINGS = re.compile(r" \(after \d+ms in state .*")
_LOGIN_ERRORS = (KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED)
# These logins failed before the credentials were judged. Amazon MSK limits new connections.
_LOGIN_CUT_SHORT = re.compile("Too many connects|Local: (Broker transport failure|Timed out)")
_TOKEN_CALLBACK_FAILED = "OAuth callback raised exception"


class Clients:
    """This makes every Kafka client of one configuration, and handles the errors they report.

    A client reports its errors only when it is polled, so each must be polled now and then.
    """

    def __init__(self, config: Config) -> None:
        self.group_id = config.kafka.get("group.id", "sketchwatch")
        self.properties: Mapping[str, Any] = config.kafka
        self.watchdog = Watchdog(steady_clock)
        self._msk = None if config.msk is None else _msk_login(config.msk)
        self.round_trip_seconds: float | None = None
        """The least time in which Kafka has answered the admin client."""
        self.may_cap = config.kafka.keys().isdisjoint((CAP, "fetch.max.bytes"))
        """This is false once a client has met its cap, or if the user has chosen the sizes."""
        self._login_failure: str | None = None
        self._spare_consumers: dict[Consumer, Mapping[str, Any]] = {}
        """The consumers that were just given back, each with the settings that it was made with."""

    def admin(self) -> AdminClient:
        return self._make(AdminClient, {}, {"allow.auto.create.topics": False})

    def consumer(self, defaults: Mapping[str, Any], group: str | None = None) -> Consumer:
        """Returns a consumer of committed records, which commits nothing unless it is told to."""
        rules = {**_CONSUMER_RULES, "group.id": group or self.group_id}
        return self._make(Consumer, defaults, rules)

    def producer(self, rules: Mapping[str, Any]) -> Producer:
        return self._make(Producer, {}, rules)

    def borrow_consumer(self, defaults: Mapping[str, Any]) -> Consumer:
        """Returns a spare consumer if there is one, since a new one has to log in several times."""
        for consumer, settings in self._spare_consumers.copy().items():
            if settings == defaults and self._claim_spare(consumer):
                while consumer.consume(100, 0):  # drops the errors that its last user left queued
                    pass
                return consumer
        return self.consumer(defaults)

    def give_back(
        self, consumer: Consumer, defaults: Mapping[str, Any], *, is_usable: bool
    ) -> None:
        """Closes a consumer in the background, unless it is usable and soon borrowed again."""

        def close_if_still_spare() -> None:
            time.sleep(_SPARE_SECONDS)
            if self._claim_spare(consumer):
                consumer.close()

        if is_usable:
            self._spare_consumers[consumer] = defaults
        in_thread(close_if_still_spare if is_usable else consumer.close)

    def check_login(self) -> None:
        """Raises if a broker has refused the credentials, or its certificate was refused."""
        if self._login_failure is not None:
            raise SketchwatchError(self._login_failure)

    def _claim_spare(self, consumer: Consumer) -> bool:
        """Takes a consumer from the spares, and returns whether no other thread took it first."""
        return self._spare_consumers.pop(consumer, None) is not None

    def _make(
        self,
        client: Callable[[dict[str, Any]], _Client],
        defaults: Mapping[str, Any],
        rules: Mapping[str, Any],
    ) -> _Client:
        """Returns a new client. The user's properties override `defaults`, but not `rules`."""
        # librdkafka's own lines repeat what `_on_error` says, unless the user asks for more.
        quiet = {} if "debug" in self.properties else {"log_level": 2}
        settings = {**_DEFAULTS, **quiet, **defaults, **self.properties, **rules}
        settings["error_cb"] = self._on_capped_error if CAP in defaults else self._on_error
        settings["throttle_cb"] = self._on_throttle
        settings["logger"] = logging.getLogger("librdkafka")
        if self._msk is not None:
            self._msk.prepare()
            settings["oauth_cb"] = self._msk.refresh
        try:
            return client(settings)
        except KafkaException as error:
            raise UsageError(f"The Kafka settings cannot be used: {describe(error)}") from error

    def _on_throttle(self, event: ThrottleEvent) -> None:
        if event.throttle_time > 0:
            if not self.watchdog.is_throttled:
                log.warning("Broker %d slows this client down to its quota.", event.broker_id)
            self.watchdog.note_throttle(round(event.throttle_time * SECOND))

    def _on_capped_error(self, error: KafkaError) -> None:
        """Handles an error of a client whose response size is capped, and notes a cap that is met.

        From then on all capped clients are replaced, so their errors are no longer logged.
        """
        if is_at_cap(error):
            self.may_cap = False
        if self.may_cap:
            self._on_error(error)

    def _on_error(self, error: KafkaError) -> None:
        """Logs what a client reports, and remembers a refused login for `check_login`."""
        text = _TIMINGS.sub("", error.str())
        if _TOKEN_CALLBACK_FAILED in text:  # the callback has logged why, and is called again
            return
        if _LOGIN_CUT_SHORT.search(text):
            text = f"{text}. Trying again."
        elif error.code() in _LOGIN_ERRORS:
            text = f"Kafka refused the login: {text}. Check the sasl settings under kafka."
            self._login_failure = text
        elif (error.code() == KafkaError._SSL or "SSL alert" in text) and "certificate" in text:
            text = f"TLS to Kafka failed: {text}. Check the ssl settings under kafka."
            self._login_failure = text
        elif error.code() == KafkaError._ALL_BROKERS_DOWN:
            text = "No Kafka broker can be reached. Trying again."
        log.warning("%s", text)


def look_up(client: Consumer | Producer, topics: Iterable[str]) -> bool:
    """Fetches the topics' metadata, and returns whether Kafka answered in time.

    Left to itself, a client waits a second before it asks about a new topic.
    """
    deadline = time.monotonic() + LOOK_UP_TIMEOUT
    with suppress(KafkaException):
        for topic in topics:
            client.list_topics(topic, timeout=max(deadline - time.monotonic(), 0))
        return True
    return False


def is_at_cap(error: KafkaError | None) -> bool:
    """Returns whether an error is the kind that a response or batch over the size cap causes."""
    return error is not None and error.code() in (KafkaError._BAD_MSG, KafkaError._BAD_COMPRESSION)


def is_fatal(error: KafkaError) -> bool:
    """Returns whether the client is of no more use. A consumer tells that only by the code."""
    return error.fatal() or error.code() == KafkaError._FATAL


def describe(error: KafkaException) -> str:
    return str(error_of(error).str())


def error_of(exception: KafkaException) -> KafkaError:
    error: KafkaError = exception.args[0]
    return error


_PROBE_PERIOD = 5 * SECOND
_MOST_FAILED_PROBES = 3

_Probe = Callable[[], bool]
"""A probe returns whether one client gets a prompt answer from Kafka."""


class Watchdog:
    """The watchdog notices a client that has lost its brokers for good.

    A broker that is just starting can say that the cluster has no brokers. librdkafka may then
    forget them all and never connect again, without reporting anything.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._timer = Timer(_PROBE_PERIOD, clock)
        self._failures: dict[_Probe, int] = {}
        self._threads: dict[_Probe, int] = {}
        self._throttled_until = 0

    @property
    def is_throttled(self) -> bool:
        return self._clock() < self._throttled_until

    def watch(self, probe: _Probe) -> None:
        """Has `probe`, which tests one client's connection, run now and then on this thread."""
        self._failures[probe], self._threads[probe] = 0, threading.get_ident()

    def forget(self, probe: _Probe) -> None:
        self._failures.pop(probe, None)
        self._threads.pop(probe, None)

    def note_throttle(self, duration: int) -> None:
        """Suspends connection checks, as a broker enforces a quota by silence for `duration`."""
        until = self._clock() + duration + 2 * _PROBE_PERIOD
        self._throttled_until = max(self._throttled_until, until)
        self._failures = dict.fromkeys(self._failures, 0)

    def check(self) -> None:
        """Probes this thread's clients now and then. Raises StartOverError if one keeps failing.

        Another thread could close its client during the probe, and has a deadline of its own. Call
        this only while Kafka is known to be up, or every client would fail.
        """
        if not self._timer.is_due or self.is_throttled:
            return
        for probe, failures in self._failures.copy().items():
            if self._threads.get(probe) == threading.get_ident():
                self._failures[probe] = 0 if probe() else failures + 1
        self._timer.set(_PROBE_PERIOD)
        if _MOST_FAILED_PROBES in self._failures.values():
            raise StartOverError("A Kafka client has not found its way back to the brokers")


_SIGNER_DEADLINE_SECONDS = 30
_SIGNER_THREADS = 4
_WAIT_SECONDS = 10
_WAIT_WITH_OLD_TOKEN_SECONDS = 0.3
_CONSTRUCTION_SECONDS = 2
_SHARED_PART_OF_LIFE = 0.1
_SECRET_VARIABLES = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
)
_SECRET_PATTERN = r"eyJ[\w.-]+|[A-Za-z0-9/+]{40,}"  # a JWT; a secret key or a session token


class _Token(NamedTuple):
    text: str
    expiry: float
    renew_at: float


class MskLogin:
    """This logs in to Amazon MSK with IAM, which takes a token callback rather than a property.

    All clients share one token, which is kept for as long as it lasts if the signer fails.
    """

    def __init__(self, spec: MskSpec) -> None:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ImportError as error:
            raise UsageError(
                "aws.msk.iam.region needs AWS's signer. Install sketchwatch with the extra [msk]."
            ) from error
        self._signer, self._spec = MSKAuthTokenProvider, spec
        self._token = _Token("", 0, 0)
        self._signing = BackgroundCall[_Token](
            "AWS's MSK signer", _SIGNER_DEADLINE_SECONDS, _SIGNER_THREADS
        )

    def prepare(self) -> None:
        """Raises UnavailableError if a new client would get no token, and so fail to be made."""
        self._valid_token(_CONSTRUCTION_SECONDS)

    def refresh(self, _: str | None) -> tuple[str, float]:
        """Returns a token and its expiry to librdkafka, which asks again in 10 s if it raises."""
        try:
            token = self._valid_token(0)
        except UnavailableError as error:
            log.warning("%s", error)
            raise
        return token.text, token.expiry

    def _valid_token(self, seconds: float) -> _Token:
        """Returns an MSK login token that lasts `seconds` more, and renews it if that is due."""
        if time.time() < self._token.renew_at:
            return self._token
        is_still_valid = time.time() + seconds < self._token.expiry
        wait = _WAIT_WITH_OLD_TOKEN_SECONDS if is_still_valid else _WAIT_SECONDS
        try:
            self._token = self._signing.result(self._sign, wait)
        except UnavailableError as error:
            if not is_still_valid:
                raise
            if not isinstance(error, PendingError):
                log.warning("%s The last token is still valid.", error)
        if self._token.expiry <= time.time():  # it came late, and nobody has asked since
            raise UnavailableError("The token from AWS's MSK signer has expired.")
        return self._token

    def _sign(self) -> _Token:
        """Has AWS's signer make a token, as the role, the profile or the default identity."""
        signer, spec = self._signer, self._spec
        try:
            if spec.role_arn:
                text, expiry_ms = signer.generate_auth_token_from_role_arn(
                    spec.region, spec.role_arn, spec.role_session_name or "sketchwatch"
                )
            elif spec.profile:
                text, expiry_ms = signer.generate_auth_token_from_profile(spec.region, spec.profile)
            else:
                text, expiry_ms = signer.generate_auth_token(spec.region)
        except Exception as error:  # each source of credentials has errors of its own
            cause = _without_secrets(f"{type(error).__name__}: {error}")
            raise UnavailableError(
                f"AWS's MSK signer gave no token ({cause}). Check the AWS credentials."
            ) from None
        now, expiry = time.time(), expiry_ms / 1000
        return _Token(text, expiry, now + (expiry - now) * _SHARED_PART_OF_LIFE)


_msk_login = cache(MskLogin)
"""A process has one login, whose token and limit on threads outlast new clients."""


def _without_secrets(text: str) -> str:
    secrets = filter(None, (os.environ.get(name, "").strip() for name in _SECRET_VARIABLES))
    return re.sub("|".join([*map(re.escape, secrets), _SECRET_PATTERN]), "(hidden)", text)
