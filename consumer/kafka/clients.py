"""Makes every Kafka client, so that the user's security settings reach them all."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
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
)

# Amazon MSK's IAM login, which takes a token callback rather than a property.

log = logging.getLogger(__name__)

CALLBACK_FAILED = "OAuth callback raised exception"
"""All that a client reports of a failed callback. It calls again in 10 s."""

_DEADLINE_SECONDS = 30
_MAX_THREADS = 4
_WAIT_SECONDS = 10
_WAIT_WITH_OLD_TOKEN_SECONDS = 0.3
_CONSTRUCTION_SECONDS = 2
_SHARED_PART_OF_LIFE = 0.1
_SECRET_VARIABLES = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
)
_SECRET_SHAPES = r"eyJ[\w.-]+|[A-Za-z0-9/+]{40,}"  # a JWT; a secret key or a session token


class _Token(NamedTuple):
    text: str
    expiry: float
    renew_at: float


class MskLogin:
    """Shares a token among the clients, and keeps it while it lasts if the signer fails."""

    def __init__(self, spec: MskSpec) -> None:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ImportError as error:
            raise UsageError(
                "aws.msk.iam.region needs AWS's signer. Install sketchwatch with the extra [msk]."
            ) from error
        self._signer, self._spec = MSKAuthTokenProvider, spec
        self._token = _Token("", 0, 0)
        self._signing = BackgroundCall[_Token]("AWS's MSK signer", _DEADLINE_SECONDS, _MAX_THREADS)
        self.settings: dict[str, Any] = {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "OAUTHBEARER",
            "oauth_cb": self._on_refresh,
        }

    def prepare(self) -> None:
        """Raises UnavailableError if a new client would get no token, and so fail to be made."""
        self._valid_token(_CONSTRUCTION_SECONDS)

    def _on_refresh(self, _: str | None) -> tuple[str, float]:
        """Runs on librdkafka's own thread, so what it raises never reaches `consume()`."""
        try:
            token = self._valid_token(0)
        except UnavailableError as error:
            log.warning("%s", error)
            raise
        return token.text, token.expiry

    def _valid_token(self, seconds: float) -> _Token:
        if time.time() < self._token.renew_at:
            return self._token
        lasts = time.time() + seconds < self._token.expiry
        wait = _WAIT_WITH_OLD_TOKEN_SECONDS if lasts else _WAIT_SECONDS
        try:
            self._token = self._signing.result(self._sign, wait)
        except UnavailableError as error:
            if not lasts:
                raise
            if not isinstance(error, PendingError):
                log.warning("%s The last token is still valid.", error)
        if self._token.expiry <= time.time():  # it came late, and nobody has asked since
            raise UnavailableError("The token from AWS's MSK signer has expired.")
        return self._token

    def _sign(self) -> _Token:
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


@cache
def msk_login(spec: MskSpec) -> MskLogin:
    """One for the process, so that the token and the limit on threads outlast a start over."""
    return MskLogin(spec)


def _without_secrets(text: str) -> str:
    secrets = filter(None, (os.environ.get(name, "").strip() for name in _SECRET_VARIABLES))
    return re.sub("|".join([*map(re.escape, secrets), _SECRET_SHAPES]), "(hidden)", text)


_Client = TypeVar("_Client")

LOOK_UP_TIMEOUT = 2.0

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


class Clients:
    """Each client must be polled now and then: that is when its errors are reported."""

    def __init__(self, config: Config) -> None:
        self.group_id = config.kafka.get("group.id", "sketchwatch")
        self.properties: Mapping[str, Any] = config.kafka
        self._msk = None if config.msk is None else msk_login(config.msk)
        if self._msk is not None:
            self.properties = {**config.kafka, **self._msk.settings}
        self._refusal: str | None = None

    def admin(self) -> AdminClient:
        return self._make(AdminClient, {}, {"allow.auto.create.topics": False})

    def consumer(self, defaults: Mapping[str, Any], group: str | None = None) -> Consumer:
        """Reads committed records, reports the end of each partition, and commits nothing."""
        rules = {**_CONSUMER_RULES, "group.id": group or self.group_id}
        return self._make(Consumer, defaults, rules)

    def producer(self, rules: Mapping[str, Any]) -> Producer:
        return self._make(Producer, {}, rules)

    def check_login(self) -> None:
        """Raises if a broker has refused the credentials, or its certificate was refused."""
        if self._refusal is not None:
            raise SketchwatchError(self._refusal)

    def _make(
        self,
        client: Callable[[dict[str, Any]], _Client],
        defaults: Mapping[str, Any],
        rules: Mapping[str, Any],
    ) -> _Client:
        # librdkafka's own lines repeat what `_on_error` says, unless the user asks for more.
        quiet = {} if "debug" in self.properties else {"log_level": 2}
        settings = {"client.id": "sketchwatch", **quiet, **defaults, **self.properties, **rules}
        settings |= {"error_cb": self._on_error, "logger": logging.getLogger("librdkafka")}
        if self._msk is not None:
            self._msk.prepare()
        try:
            return client(settings)
        except KafkaException as error:
            raise UsageError(f"The Kafka settings cannot be used: {describe(error)}") from error

    def _on_error(self, error: KafkaError) -> None:
        text = _TIMINGS.sub("", error.str())
        if CALLBACK_FAILED in text:  # no broker has refused, and the callback has logged why
            return
        if error.code() in _LOGIN_ERRORS:
            text = f"Kafka refused the login: {text}. Check the sasl settings under kafka."
            self._refusal = text
        elif (error.code() == KafkaError._SSL or "SSL alert" in text) and "certificate" in text:
            text = f"TLS to Kafka failed: {text}. Check the ssl settings under kafka."
            self._refusal = text
        elif error.code() == KafkaError._ALL_BROKERS_DOWN:
            text = "No Kafka broker can be reached. Trying again."
        log.warning("%s", text)


def look_up(client: Consumer | Producer, topics: Iterable[str]) -> bool:
    """Whether Kafka answers. Left alone, a client waits a second before it asks of a new topic."""
    deadline = time.monotonic() + LOOK_UP_TIMEOUT
    try:
        for topic in topics:
            client.list_topics(topic, timeout=max(deadline - time.monotonic(), 0))
    except KafkaException:
        return False
    return True


def describe(error: KafkaException) -> str:
    return str(error_of(error).str())


def error_of(exception: KafkaException) -> KafkaError:
    error: KafkaError = exception.args[0]
    return error


# Notices a client that has lost its brokers for good.
#
# A broker that is just starting can say that the cluster has no brokers. librdkafka may then
# forget them all and never connect again, without reporting anything.

_PAUSE = 5 * SECOND
_STRIKES = 3

Probe = Callable[[], bool]
"""Whether one client gets a prompt answer from Kafka."""


class Watchdog:
    def __init__(self, kafka_is_prompt: Probe, clock: Clock) -> None:
        self._kafka_is_prompt = kafka_is_prompt
        self._timer = Timer(_PAUSE, clock)
        self._strikes: dict[Probe, int] = {}

    def watch(self, probe: Probe) -> None:
        self._strikes[probe] = 0

    def forget(self, probe: Probe) -> None:
        self._strikes.pop(probe, None)

    def check(self) -> None:
        """Raises StartOverError if Kafka answers others, and time and again not one client."""
        if not self._timer.is_due or not self._kafka_is_prompt():
            return
        for probe, strikes in list(self._strikes.items()):
            self._strikes[probe] = 0 if probe() else strikes + 1
        self._timer.set(_PAUSE)
        if _STRIKES in self._strikes.values():
            raise StartOverError("A Kafka client has not found its way back to the brokers")
