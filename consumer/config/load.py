"""The ways to get a configuration. Each raises UsageError, with one line for every mistake."""

import hashlib
import ipaddress
import os
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from consumer.config.client_file import read_client_file
from consumer.config.kafka import KAFKA, MSK_PROPERTIES, REGISTRY, canonical
from consumer.config.specs import Config, HttpSpec, MskSpec, StateSpec, TlsSpec
from consumer.config.stream import STREAM, TOPIC_NAME, Provisions, read_stream, split_topics
from consumer.settings import nodes as document
from consumer.settings.nodes import Node, Place, Problems, Refusal
from consumer.settings.shapes import (
    ANY_SCALAR,
    FILE,
    PATH,
    TEXT,
    Section,
    Shape,
    duration,
    named,
    pick,
)

# The `http` and `state` sections, and the secret.

_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[^\]]+)\]|(?P<host>[\w.-]*)):)?(?P<port>[0-9]{1,5})")


def _listen(node: Node) -> tuple[str, int]:
    text = node.text().strip()
    match = _ADDRESS.fullmatch(text)
    if not match or int(match["port"]) >= 2**16 or (match["v6"] and not _is_ipv6(match["v6"])):
        remedy = "Write 127.0.0.1:9797, [::1]:9797, or :9797 for every interface."
        raise Refusal("HOST:PORT, with a port up to 65535", remedy)
    default = "0.0.0.0" if text.startswith(":") else HttpSpec.host
    return match["v6"] or match["host"] or default, int(match["port"])


def _is_ipv6(text: str) -> bool:
    try:
        return bool(ipaddress.IPv6Address(text))
    except ValueError:
        return False


def _token(node: Node) -> str:
    if not re.fullmatch("[!-~]+", text := TEXT.convert(node).strip()):
        raise Refusal("ASCII without spaces", "Give the token alone, without the word Bearer.")
    return text


LISTEN = Shape(_listen, {"type": ["string", "integer"]})
_TLS = Section(
    {"certificate": FILE.doc("PEM, with its chain."), "key": FILE.doc("PEM, not encrypted.")},
    required={"certificate": "server.crt", "key": "server.key"},
    elsewhere=dict.fromkeys(("cert", "cert_file"), 'Did you mean "certificate"?'),
)
_HTTP = Section(
    {
        "listen": LISTEN.doc("HOST:PORT. Default: 127.0.0.1:9797."),
        "tls": _TLS.shape.doc("Serve HTTPS."),
        "bearer_token": Shape(_token, ANY_SCALAR).doc("The token that requests must carry."),
    },
    elsewhere=dict.fromkeys(("host", "port"), "Write `listen: HOST:PORT`."),
)
_STATE = Section(
    {
        "path": PATH.doc("The folder of a single instance. Default: ./state."),
        "topic": TOPIC_NAME.doc("The topic that replicas share, in place of path."),
        "interval": duration("50ms", "1h").doc("Time between checkpoints. Default: 5s."),
        "transactional_id_prefix": TEXT.doc("For replicas. Default: the group id."),
    }
)


def _http(node: Node) -> HttpSpec:
    values = _HTTP.read(node)
    host, port = values.get("listen", (HttpSpec.host, HttpSpec.port))
    files = values.get("tls", {})
    tls = TlsSpec(**files) if files.keys() == _TLS.settings.keys() else None
    return HttpSpec(host, port, tls, **pick(values, ["bearer_token"]))


def _state(node: Node) -> StateSpec:
    if node.has("path") and node.has("topic"):
        remedy = "Keep path for one instance, or topic for replicas."
        node.at("topic").report("one of them", remedy, found="both path and topic")
    if node.has("transactional_id_prefix") and not node.has("topic"):
        remedy = "Only replicas use transactions. Remove it."
        node.at("transactional_id_prefix").report("state.topic with it", remedy)
    return StateSpec(**_STATE.read(node))


def _secret(node: Node) -> bytes:
    # Digests are public, so each guess at a weak secret is made costly. Stored state depends on
    # these parameters.
    text = TEXT.convert(node).strip()
    return hashlib.scrypt(text.encode(), salt=b"sketchwatch secret", n=2**13, r=8, p=1, dklen=32)


HTTP = Shape(_http, _HTTP.schema)
STATE = Shape(_state, _STATE.schema)
SECRET = Shape(_secret, ANY_SCALAR)


# The whole file.

ANCHORS_PREFIX = "x-"
"""Top-level names that start with this are not read. They hold YAML anchors."""

ROOT = Section(
    {
        "kafka": KAFKA.doc("Any librdkafka property."),
        "schema_registry": REGISTRY.shape.doc("Properties of Confluent's registry client."),
        "state": STATE.doc("Where checkpoints are kept."),
        "http": HTTP.doc("Metrics, API and page."),
        "secret": SECRET.doc("Long random text, for redact and keyed."),
        "streams": named(STREAM.schema).doc("Sets of topics, each with its sketches."),
    },
    elsewhere=dict.fromkeys(
        ("topics", "sketches", "windows"), "Move it into an entry of `streams`."
    ),
)


def read_config(root: Node, *, needs_kafka: bool) -> Config:
    """Raises UsageError with every mistake."""
    if isinstance(root.content, dict | None):
        root = replace(root, content=_sections(root, needs_kafka))
    values = ROOT.shape.read(root)
    if values is None:
        raise root.problems.error()
    if not root.at("streams").content:
        remedy = "Add one, as in `streams: {orders: {topics: [orders]}}`."
        root.at("streams").report("at least one stream", remedy)
    provisions = Provisions(root.has("secret"), root.has("schema_registry"), needs_kafka)
    entries = values.get("streams", {})
    streams = [read_stream(name, entry, provisions) for name, entry in entries.items()]
    config = Config(
        tuple(filter(None, streams)), **pick(values, ("schema_registry", "state", "http", "secret"))
    )
    if any(config.state.topic in stream.named_topics for stream in config.streams):
        remedy = "Give the state a topic of its own."
        root.at("state").at("topic").report("a topic that no stream reads", remedy)
    root.problems.raise_any()
    return _with_properties(config, values["kafka"])


def _sections(root: Node, needs_kafka: bool) -> dict[str, Node]:
    sections = {"kafka": root.at("kafka")} | root.entries()
    unused = () if needs_kafka else ("kafka", "http", "state")
    return {
        name: node.unused() if name in unused else node
        for name, node in sections.items()
        if not name.startswith(ANCHORS_PREFIX)
    }


def _with_properties(config: Config, properties: dict[str, str]) -> Config:
    kafka = dict(properties)
    msk = {member: kafka.pop(name) for member, name in MSK_PROPERTIES.items() if name in kafka}
    return replace(config, kafka=kafka, msk=MskSpec(**msk) if msk else None)


_FLAGS = {
    name: f"--{name.replace('_', '-')}"
    for name in ("format", "key_format", "pattern", "field", "where", "by", "weight")
}


@dataclass(frozen=True)
class Connection:
    """The flags -b, -X, -F and --schema-registry. The others win over -F, and all over a file."""

    brokers: str | None = None
    properties: Sequence[str] = ()
    client_file: Path | None = None
    registry: str | None = None


def load_file(
    path: Path,
    connection: Connection | None = None,
    *,
    needs_kafka: bool = True,
    redact: bool = False,
) -> Config:
    """`connection` overrides the file before it is checked, so it may supply what the file lacks.

    Without `needs_kafka`, brokers and topics are optional, and so are the variables and files that
    the kafka, http and state sections name.
    """
    text = document.read_limited(path, "configuration")
    root = document.parse(text, str(path), path.absolute().parent)
    if isinstance(root.content, dict):
        root = _connected(root, connection or Connection())
        root = _redacted(root) if redact else root
    return read_config(root, needs_kafka=needs_kafka)


def load_text(text: str | bytes, name: str = "<text>", *, needs_kafka: bool = True) -> Config:
    """Relative paths start at the working folder."""
    return read_config(document.parse(text, name, Path.cwd()), needs_kafka=needs_kafka)


def from_flags(
    connection: Connection,
    topics: Sequence[str],
    redact: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> Config:
    """One stream for each topic, with the default sketches; or one for all, with these `settings`.

    They are written as in a file. Without topics, the stream is for a scan of files.
    """
    problems = Problems()
    names = [name for text in topics for name in split_topics(text)]
    streams: dict[str, Any] = {name: {"topics": name} for name in names}
    if settings is not None:
        name = "input" if not names else names[0] if len(names) == 1 else "topics"
        streams = {name: {**settings, "topics": names} if names else settings}
    sections = {
        "kafka": _flag("-b", None, problems),
        "streams": _flag(
            "-t", {n: _nodes("-t", s, problems) for n, s in streams.items()}, problems
        ),
    }
    root = _connected(_flag("-t", sections, problems), connection)
    root = _redacted(root, secrets.token_hex()) if redact else root
    return read_config(root, needs_kafka=bool(names))


def parse_listen(text: str) -> tuple[str, int]:
    """Host and port. `:9797` is every IPv4 interface, and a port alone is loopback."""
    problems = Problems()
    address = LISTEN.read(_flag("--listen", text, problems))
    if address is None:
        raise problems.error()
    return address


def _flag(
    flag: str,
    content: str | list[Node] | dict[str, Node] | None,
    problems: Problems,
    setting: str = "",
) -> Node:
    # The shell has already expanded what the user wanted expanded.
    return Node(content, Place(flag), setting, problems, Path.cwd(), expands=False)


def _nodes(flag: str, value: Any, problems: Problems) -> Node:
    """A mistake is reported under the flag that has the setting's name."""
    if isinstance(value, str):
        return replace(_flag(flag, value, problems), bare=value.lower() not in ("null", "~"))
    if isinstance(value, list):
        return _flag(flag, [_nodes(flag, item, problems) for item in value], problems)
    entries = {n: _nodes(_FLAGS.get(n, flag), entry, problems) for n, entry in value.items()}
    return _flag(flag, entries, problems)


def _redacted(root: Node, last_resort: str | None = None) -> Node:
    """For --redact: it is set for every stream, and no sketch may turn it off."""

    def edited(node: Node, *path: str, edit: Callable[[dict[str, Node]], dict[str, Node]]) -> Node:
        if not isinstance(entries := node.content, dict):
            return node  # reported when it is read
        if not path:
            return replace(node, content=edit(entries))
        return replace(
            node,
            content={
                name: edited(entry, *path[1:], edit=edit) if path[0] in (name, "*") else entry
                for name, entry in entries.items()
            },
        )

    on = {"redact": _flag("--redact", "true", root.problems)}
    root = edited(root, "streams", "*", edit=lambda stream: stream | on)
    root = edited(
        root,
        "streams",
        "*",
        "sketches",
        "*",
        edit=lambda sketch: {n: e for n, e in sketch.items() if n not in on},
    )
    if text := os.environ.get("SKETCHWATCH_SECRET") or last_resort:
        secret = {"secret": _flag("SKETCHWATCH_SECRET", text, root.problems, "secret")}
        root = edited(root, edit=lambda sections: secret | sections)
    return root


def _connected(root: Node, connection: Connection) -> Node:
    problems = root.problems
    given: dict[str, dict[str, Node]] = {"kafka": {}, "schema_registry": {}}
    flags = [] if connection.brokers is None else [("-b", "bootstrap.servers", connection.brokers)]
    for text in connection.properties:
        name, equals, value = text.partition("=")
        if equals:
            flags.append(("-X", name.strip(), value))
        else:
            remedy = "Write it as in -X security.protocol=SSL."
            problems.add(Place("-X"), "", "no = sign", "NAME=VALUE", remedy)
    for flag, name, value in flags:
        given["kafka"][canonical(name)] = _flag(flag, value, problems, f"kafka.{name}")
    if connection.registry is not None:
        url = _flag("--schema-registry", connection.registry, problems, "schema_registry.url")
        given["schema_registry"]["url"] = url
    if connection.client_file is not None:
        known = {f"{section}.{name}" for section, entries in given.items() for name in entries}
        for section in given:
            if isinstance(entries := root.at(section).content, dict):
                known.update(f"{section}.{name}" for name in entries)
        read = read_client_file(connection.client_file, problems, connection.brokers, known)
        problems.raise_any()  # a login that was left out would only cause more messages
        given = {section: read[section] | entries for section, entries in given.items()}
    sections = {name: _overridden(root.at(name), some) for name, some in given.items() if some}
    return replace(root, content=root.entries() | sections)


def _overridden(section: Node, given: dict[str, Node]) -> Node:
    if not isinstance(section.content, dict | None):
        return section  # reported when it is read
    kept = {n: entry for n, entry in section.entries().items() if canonical(n) not in given}
    return replace(section, content=kept | given)
