"""Reads the properties under `kafka` and `schema_registry`, and topics, without connecting."""

import re
from collections.abc import Mapping

from consumer.settings.nodes import Node, SettingError, did_you_mean, listed, quoted
from consumer.settings.parsers import (
    ANY_SCALAR,
    ANY_TEXT,
    FILE,
    PATH,
    Parser,
    Section,
    integer,
    many,
    matching,
    number,
)

MSK_REGION = "aws.msk.iam.region"
MSK_PROPERTIES = {
    "region": MSK_REGION,
    "profile": "aws.msk.iam.profile",
    "role_arn": "aws.msk.iam.role.arn",
    "role_session_name": "aws.msk.iam.role.session.name",
}
"""The property that sets each member of `MskSpec`. librdkafka has none of them."""

ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "sasl.mechanisms": "sasl.mechanism",
    "auto.commit.enable": "enable.auto.commit",
    "request.required.acks": "acks",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
}


_OFF, _ON = ("false", "f", "0"), ("true", "t", "1")
_OFFSETS = "Offsets are stored together with the counts; moved apart, a crash would lose records."
_STATE = "A checkpoint in the state topic must be written once, to every replica."

OWNED = {
    "enable.auto.commit": (_OFF, _OFFSETS),
    "enable.auto.offset.store": (_OFF, _OFFSETS),
    "auto.offset.reset": (
        ("error",),
        "A reset would skip or repeat records unnoticed. A first start goes back as far as the "
        "windows need.",
    ),
    "isolation.level": (("read_committed",), "Records of aborted transactions would count."),
    "enable.partition.eof": (_ON, "Windows move on when a partition's end is reported."),
    "transactional.id": ((), "Each replica needs its own; see state.transactional_id_prefix."),
    "allow.auto.create.topics": (_OFF, "A misspelt topic name would create a topic."),
    "acks": (("all", "-1"), _STATE),
    "enable.idempotence": (_ON, _STATE),
}
"""The service sets these properties itself. Each has the spellings of its value, and the reason."""

_UNKNOWN = "No such configuration property"
_JAVA_ONLY = {
    "sasl.jaas.config": "Use sasl.username and sasl.password.",
    "ssl.truststore.": "Export the certificates as PEM, and name the file in ssl.ca.location.",
    "sasl.client.callback.": f"For Amazon MSK, set {MSK_REGION}.",
    "sasl.login.": "For OIDC, set sasl.oauthbearer.method to oidc.",
    "key.deserializer": "Use the stream's key_format.",
    "value.deserializer": "Use the stream's format.",
    "schema.registry.": "Use the schema_registry section.",
    "max.poll.records": "Remove it.",
}

COMMON = (
    *("bootstrap.servers", "group.id", "group.protocol", "group.instance.id", "client.id"),
    *("client.rack", "security.protocol", "sasl.mechanism", "sasl.username", "sasl.password"),
    *("sasl.oauthbearer.method", "sasl.oauthbearer.client.id", "sasl.oauthbearer.client.secret"),
    *("sasl.oauthbearer.token.endpoint.url", "sasl.oauthbearer.scope", "ssl.ca.location"),
    *("sasl.oauthbearer.extensions", "ssl.ca.pem", "ssl.certificate.location", "ssl.key.location"),
    *("ssl.key.password", "ssl.keystore.location", "ssl.keystore.password", "debug"),
    *("ssl.endpoint.identification.algorithm", "enable.ssl.certificate.verification"),
    *("session.timeout.ms", "heartbeat.interval.ms", "max.poll.interval.ms", "socket.timeout.ms"),
    *("fetch.min.bytes", "fetch.max.bytes", "fetch.wait.max.ms", "max.partition.fetch.bytes"),
    *("message.max.bytes", "queued.max.messages.kbytes", "broker.address.family", MSK_REGION),
)
"""These names serve only for suggestions. librdkafka itself says which properties exist."""


def _unknown_remedy(name: str) -> str | None:
    """Returns what to do about a property that librdkafka lacks, or None if it has it."""
    for start, remedy in _JAVA_ONLY.items():
        if name.startswith(start):
            return f"Only the Java client has it. {remedy}"
    objection = librdkafka_objection(name, "") if name.isprintable() else _UNKNOWN
    if name != "logger" and not (objection or "").startswith(_UNKNOWN):
        return None
    if name in ("brokers", "servers", "bootstrap"):
        name = "bootstrap.servers"
    return did_you_mean(name, COMMON) or "See librdkafka's CONFIGURATION.md for the names."


def librdkafka_objection(name: str, value: str) -> str | None:
    """Returns why librdkafka would refuse a property, or None. No client is made for this."""
    import confluent_kafka  # a scan of files may do without it

    # Properties are applied in order, and the last one never passes.
    last = "sketchwatch.end.of.properties"
    try:
        confluent_kafka.Producer({name: value, last: ""})
    except confluent_kafka.KafkaException as error:
        text = str(error.args[0].str()).strip()
        return None if last in text else text
    except (TypeError, ValueError, AttributeError):
        return "This property cannot be set from text"
    return None


_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MSK_LOGIN = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
_TOKEN_SOURCES = ("sasl.oauthbearer.method", "enable.sasl.oauthbearer.unsecure.jwt")
_JAVA_KEYSTORES = {b"\xfe\xed\xfe\xed": "JKS", b"\xce\xce\xce\xce": "JCEKS"}
_BROKER = re.compile(r"(\w+://)?(\[[0-9a-fA-F:.%\w]+\]|[\w.-]+)(:(?P<port>[0-9]{1,5}))?")


def _joined(node: Node) -> str:
    """Returns a property's text. A list becomes its elements with commas between them."""
    return ",".join(item.text() for item in node.items())


def _brokers(node: Node) -> str:
    """Returns the brokers' addresses with commas between them, however they were separated."""
    brokers = _joined(node).replace(",", " ").split()
    matches = [_BROKER.fullmatch(broker) for broker in brokers]
    if not matches or not all(m and 0 < int(m["port"] or 1) < 2**16 for m in matches):
        found = "an address with a login" if "@" in "".join(brokers) else None
        raise SettingError("HOST:PORT", "Separate several brokers with commas.", found=found)
    return ",".join(brokers)


def _location(node: Node) -> str:
    """Parses a `*.location` property into an absolute path, or librdkafka's keyword "probe"."""
    if (text := node.text()) in ("", "probe"):
        return text
    path = PATH.convert(node)
    return str(path if path.is_dir() else FILE.convert(node))


def _keystore(node: Node) -> str:
    """Returns the path of a key store, unless it is in one of Java's own formats."""
    if not node.text():
        return ""
    with (path := FILE.convert(node)).open("rb") as file:
        start = file.read(4)
    if start in _JAVA_KEYSTORES:
        remedy = (
            "Convert it with `keytool -importkeystore -srckeystore STORE -destkeystore client.p12 "
            "-deststoretype PKCS12`."
        )
        raise SettingError("PKCS #12", remedy, found=f"a {_JAVA_KEYSTORES[start]} key store")
    return str(path)


def _mechanism(node: Node) -> str:
    """Returns a SASL mechanism that this build of librdkafka has, in upper case."""
    text = node.text().strip().upper()
    if text == "GSSAPI" and librdkafka_objection("builtin.features", "sasl_gssapi"):
        raise SettingError(listed(_MECHANISMS), "This build of librdkafka has no Kerberos.")
    if text == "AWS_MSK_IAM":
        raise SettingError(listed(_MECHANISMS), f"For Amazon MSK, set {MSK_REGION} in its place.")
    if text not in (*_MECHANISMS, "GSSAPI", ""):
        raise SettingError(listed(_MECHANISMS), did_you_mean(text, _MECHANISMS))
    return text


def _protocol(node: Node) -> str:
    if (text := node.text().strip()).upper() not in _PROTOCOLS:
        raise SettingError(listed(_PROTOCOLS), did_you_mean(text, _PROTOCOLS))
    return text


_CONVERTERS = {
    "bootstrap.servers": _brokers,
    "security.protocol": _protocol,
    "sasl.mechanism": _mechanism,
    "ssl.keystore.location": _keystore,
    MSK_REGION: matching("[a-z]+(-[a-z]+)+-[0-9]+", "an AWS region, such as eu-west-1").convert,
}


def canonical(name: str) -> str:
    """Returns the one name that stands for a property and its aliases.

    librdkafka also takes the properties of a topic after `topic.`.
    """
    short = name.removeprefix("topic.")
    short = ALIASES.get(short, short)
    return short if short in OWNED else ALIASES.get(name, name)


def _property(section: Node, written: str) -> str | None:
    """Validates a property under `kafka` and returns its value: None if invalid or ours to set."""
    name, node = canonical(written), section.at(written)
    is_own = name in MSK_PROPERTIES.values()
    if not is_own and (remedy := _unknown_remedy(name)):
        section.report_name(written, "a librdkafka property", remedy)
        return None
    convert = _CONVERTERS.get(name, _location if name.endswith(".location") else _joined)
    value = Parser(convert, {}).read(node)
    if name in OWNED:
        harmless, reason = OWNED[name]
        if value is not None and value.strip().lower() not in harmless:
            node.report("sketchwatch to set this property", f"{reason} Remove it.")
        return None
    if value and not is_own and (objection := librdkafka_objection(name, value)):
        # librdkafka repeats the value, which may come from a variable.
        said = re.sub(r'(?s)value ".*"(?= for| not)|value -?\d+', "value", objection)
        node.report("a value that librdkafka takes", f"{said}.")
        return None
    return value


def _kafka(section: Node) -> dict[str, str]:
    """Validates the `kafka` section, and returns its non-empty properties by canonical name."""
    nodes: dict[str, Node] = {}
    properties = {}
    for written, node in section.entries().items():
        name = canonical(written)
        if (first := nodes.setdefault(name, node)) is not node:
            remedy = f"It is another name for the property at {first.place}; remove one."
            node.report("each property once", remedy, found="a repeat")
        elif (value := _property(section, written)) is not None:
            properties[name] = value
    if section.in_use:
        if "bootstrap.servers" not in nodes:
            remedy = "Add `bootstrap.servers: HOST:PORT` under `kafka`."
            section.at("bootstrap.servers").report("the brokers' addresses", remedy)
        _check_login(nodes, properties)
    given = {name: value for name, value in properties.items() if value}
    return _MSK_LOGIN | given if MSK_REGION in given else given


def _check_login(nodes: Mapping[str, Node], properties: Mapping[str, str]) -> None:
    """Reports SASL or MSK login properties that lack a companion or contradict each other.

    `nodes` has every property that was written, and `properties` has the values of the valid ones.
    """

    def lacks(name: str) -> bool:
        """Returns whether a property is absent or empty. An invalid one is reported elsewhere."""
        return name not in nodes or properties.get(name) == ""

    for member, name in MSK_PROPERTIES.items():
        needed = MSK_PROPERTIES["role_arn"] if member == "role_session_name" else MSK_REGION
        if properties.get(name) and lacks(needed):
            nodes[name].report(f"{needed} with it", "Add that, or remove this.")
    if properties.get(MSK_PROPERTIES["profile"]) and properties.get(MSK_PROPERTIES["role_arn"]):
        remedy = "Remove one. A profile can name a role with role_arn in AWS's own config file."
        nodes[MSK_PROPERTIES["profile"]].report("one of them", remedy, found="a profile and a role")
    if MSK_REGION in nodes:
        for name, needed in _MSK_LOGIN.items():
            if properties.get(name, needed).upper() != needed:
                nodes[name].report(f"{needed}, which MSK's IAM login uses", "Remove the line.")
        return
    if not properties.get("security.protocol", "").upper().startswith("SASL"):
        return
    if lacks("sasl.mechanism"):
        remedy = f"Set it to {listed(_MECHANISMS)}. The default is Kerberos, which the wheel lacks."
        nodes["security.protocol"].report("sasl.mechanism with it", remedy)
    elif properties.get("sasl.mechanism", "").startswith(("PLAIN", "SCRAM")):
        for name in filter(lacks, ("sasl.username", "sasl.password")):
            nodes["sasl.mechanism"].report(f"{name} with it", "Add it, and not empty.")
    elif properties.get("sasl.mechanism") == "OAUTHBEARER" and all(map(lacks, _TOKEN_SOURCES)):
        remedy = f"For OIDC, add sasl.oauthbearer.method and the endpoint. For MSK, {MSK_REGION}."
        nodes["sasl.mechanism"].report("a source of tokens with it", remedy)


_VALUE = many(ANY_TEXT).schema
KAFKA = Parser(
    _kafka,
    {"type": "object", "properties": {n: {} for n in COMMON}, "patternProperties": {"": _VALUE}},
)


# The `schema_registry` section: the properties of Confluent's registry client.


def _urls(node: Node) -> str:
    """Reads one or more addresses of a Schema Registry, and returns them joined by commas."""
    urls = _joined(node).replace(",", " ").split()
    if not urls or not all(re.match(r"https?://[^/]", url) for url in urls):
        raise SettingError("an address that starts with http:// or https://")
    return ",".join(urls)


def _user_info(node: Node) -> str:
    """Parses the Schema Registry's `basic.auth.user.info`, which must read USER:PASSWORD."""
    if (text := node.text()) and ":" not in text:
        raise SettingError("USER:PASSWORD", "Join the two with a colon.")
    return text


_COUNT = integer(0, 2**31)
_BEARER = (
    *("credentials.source", "token", "client.id", "client.secret", "scope"),
    *("issuer.endpoint.url", "issuer.endpoint.query", "logical.cluster", "identity.pool.id"),
)

REGISTRY = Section(
    {
        "url": Parser(_urls, {"type": ["string", "array"]}).doc("One address, or several."),
        "basic.auth.user.info": Parser(_user_info, {"type": "string"}).doc("USER:PASSWORD"),
        **{f"ssl.{part}.location": FILE.then(str) for part in ("ca", "certificate", "key")},
        "ssl.key.password": ANY_TEXT,
        **{f"bearer.auth.{name}": ANY_TEXT for name in _BEARER},
        "proxy": ANY_TEXT,
        "timeout": number(0).doc("Seconds."),
        **dict.fromkeys(("cache.capacity", "cache.latest.ttl.sec", "max.retries"), _COUNT),
        **dict.fromkeys(("retries.wait.ms", "retries.max.wait.ms"), _COUNT),
    },
    required={"url": "http://localhost:8081"},
    elsewhere={
        "basic.auth.credentials.source": "Only the Java client needs it. Remove it.",
        "schema.registry.url": 'Did you mean "url"?',
        **dict.fromkeys(("username", "password"), "Use `basic.auth.user.info: USER:PASSWORD`."),
    },
)


# Topic names and patterns.

_TOPIC_NAME = re.compile(r"(?!\.\.?$)[a-zA-Z0-9._-]{1,249}")
_A_TOPIC_NAME = "a topic name (letters, digits, dots, _ and -)"


def split_topics(text: str) -> list[str]:
    """Splits the topics of one flag or variable at commas. A pattern runs to the end."""
    return [part.strip() for part in re.findall(r"\s*\^.*|[^,]+", text)] or [text]


def _topics(node: Node) -> list[str]:
    """Parses and checks one topic name or ^pattern, or several with commas between."""
    topics = split_topics(node.text())
    for text in topics:
        found = quoted(text) if len(topics) > 1 else None
        if text.startswith("^"):
            try:
                re.compile(text)
            except (re.error, OverflowError, RecursionError) as error:
                remedy = f"Mend this: {error}."
                raise SettingError("a regular expression", remedy, found=found) from None
        elif not _TOPIC_NAME.fullmatch(text):
            pattern = re.sub(r"\.?\*", ".*", text)
            remedy = f'Did you mean "^{pattern}"?' if "*" in text else ""
            expected = f"{_A_TOPIC_NAME} or a pattern that starts with ^"
            raise SettingError(expected, remedy, found=found)
    return topics


TOPICS = Parser(_topics, ANY_SCALAR)
TOPIC_NAME = matching(_TOPIC_NAME.pattern, _A_TOPIC_NAME)
