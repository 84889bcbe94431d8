"""Loads a configuration from a file, from text or from flags.

Each way raises UsageError, with one line for every mistake. `python -m consumer.config.load` prints
the file's JSON Schema, for editors.
"""

import json
import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from consumer.config.client_file import read_client_file
from consumer.config.kafka import KAFKA, MSK_PROPERTIES, canonical, split_topics
from consumer.config.specs import LISTEN, Condition, Config, MskSpec, StreamSpec
from consumer.config.stream import STREAM, FileContext, check_field, read_stream, sketch_definitions
from consumer.settings.fields import FIELD_SCHEMA, WHERE
from consumer.settings.nodes import Node, Problems, parse_yaml, read_limited
from consumer.settings.parsers import Section, build, declared_settings, named

_ANCHORS = "x-"
"""Top-level names that start with this are not read. They hold YAML anchors."""
_SECRET = "SKETCHWATCH_SECRET"
_FLAGS = {
    **{name: f"--{name}" for name in ("format", "pattern", "columns", "delimiter")},
    **{name: f"--{name}" for name in ("field", "where", "by", "weight")},
    "key_format": "--key-format",
    "kafka": "-b",
}

ROOT = Section(
    {
        "kafka": KAFKA.doc("Any librdkafka property."),
        **declared_settings(Config),
        "streams": named(STREAM.schema).doc("Sets of topics, each with its sketches."),
    },
    elsewhere=dict.fromkeys(
        ("topics", "sketches", "windows"), "Move it into an entry of `streams`."
    ),
)


@dataclass(frozen=True)
class Connection:
    """A connection holds the flags -b, -X, -F and --schema-registry.

    The other three win over -F, and all of them over the configuration file.
    """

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
    """Returns the configuration in a YAML file. `connection` may supply what the file lacks.

    Without `needs_kafka`, brokers and topics are optional, and so are the variables and files that
    the kafka, http and state sections name. `redact` is the flag --redact.
    """
    root = parse_yaml(read_limited(path, "configuration"), str(path), path.absolute().parent)
    return _read_config(root, connection, needs_kafka, redact)


def load_text(text: str | bytes, name: str = "<text>", *, needs_kafka: bool = True) -> Config:
    """Returns the configuration in YAML text. Relative paths start at the working folder."""
    return _read_config(parse_yaml(text, name, Path.cwd()), None, needs_kafka, redact=False)


def from_flags(
    connection: Connection,
    topics: Sequence[str],
    redact: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> Config:
    """Returns a configuration with one stream of the default sketches for each topic.

    With `settings`, which are those of a stream as a file would have them, one stream reads all the
    topics. Without topics, that stream is for a scan of files.
    """
    names = [name for text in topics for name in split_topics(text)]
    streams: dict[str, Mapping[str, Any]]
    if settings is None:
        streams = {name: {"topics": name} for name in names}
    elif names:
        streams = {names[0] if len(names) == 1 else "topics": {**settings, "topics": names}}
    else:
        streams = {"input": settings}
    sections = {"kafka": {}, "streams": streams} if names else {"streams": streams}
    root = _flag("-t", sections, Problems())
    return _read_config(root, connection, bool(names), redact, last_secret=secrets.token_hex())


def parse_where(where: Mapping[str, Any], stream: StreamSpec) -> tuple[Condition, ...]:
    """Returns the conditions of --where, which are given as a file would have them."""
    node = _flag("--where", where, Problems())
    tests = WHERE.read(node) or []
    for entry, condition in tests:
        check_field(entry, condition.field, stream)
    node.problems.raise_any()
    return tuple(condition for _, condition in tests)


def parse_listen(text: str) -> tuple[str, int]:
    """Returns the host and port of --listen. 9797 alone is on loopback, :9797 on all interfaces."""
    node = _flag("--listen", text, Problems())
    if (address := LISTEN.read(node)) is None:
        raise node.problems.error()
    return address["host"], address["port"]


def schema_text() -> str:
    """Returns the JSON Schema of the configuration file, as config/schema.json holds it."""
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "sketchwatch configuration",
        **ROOT.schema,
        "patternProperties": {f"^{_ANCHORS}": {}},
        "required": ["streams"],
        "$defs": {"field": FIELD_SCHEMA, **sketch_definitions()},
    }
    return json.dumps(schema, indent=2) + "\n"


def _read_config(
    root: Node,
    connection: Connection | None,
    needs_kafka: bool,
    redact: bool,
    last_secret: str | None = None,
) -> Config:
    """Returns the validated configuration of parsed YAML and flags, or raises all its mistakes.

    `last_secret` is the secret for --redact if neither the file nor the environment has one.
    """
    if isinstance(root.content, dict | None):
        sections = {n: node for n, node in root.entries().items() if not n.startswith(_ANCHORS)}
        if redact and (secret := os.environ.get(_SECRET) or last_secret):
            sections.setdefault("secret", _flag(_SECRET, secret, root.problems, "secret"))
        root = replace(root, content={"kafka": root.at("kafka")} | sections)
        root = _with_connection(root, connection or Connection())
    if not needs_kafka:
        root.problems.unused_sections = ("kafka", "http", "state")
    if (values := ROOT.read(root)) is None:
        raise root.problems.error()
    if not root.at("streams").content:
        remedy = "Add one, as in `streams: {orders: {topics: [orders]}}`."
        root.at("streams").report("at least one stream", remedy)
    if redact and not root.has("secret"):
        remedy = f"Set {_SECRET}, or add `secret` at the top of the file."
        Node(None, "--redact", root.problems).report("one to hash with", remedy, found="no secret")
    context = FileContext(root.has("secret"), root.has("schema_registry"), needs_kafka, redact)
    read = (read_stream(name, entry, context) for name, entry in values.get("streams", {}).items())
    kafka = values.get("kafka", {})
    msk = {member: kafka.pop(name) for member, name in MSK_PROPERTIES.items() if name in kafka}
    config = build(Config, values, streams=tuple(filter(None, read)), kafka=kafka)
    _check_state(root.at("state"), config)
    root.problems.raise_any()
    return replace(config, msk=MskSpec(**msk) if msk else None)


def _check_state(node: Node, config: Config) -> None:
    """Reports settings of `state` that do not go with each other, or with the streams."""
    if node.has("path") and node.has("topic"):
        remedy = "Keep path for one instance, or topic for replicas."
        node.at("topic").report("one of them", remedy, found="both path and topic")
    if node.has("transactional_id_prefix") and not node.has("topic"):
        remedy = "Only replicas use transactions. Remove it."
        node.at("transactional_id_prefix").report("state.topic with it", remedy)
    if any(config.state.topic in stream.named_topics for stream in config.streams):
        remedy = "Give the state a topic of its own."
        node.at("topic").report("a topic that no stream reads", remedy)


def _flag(flag: str, value: Any, problems: Problems, setting: str = "") -> Node:
    """Wraps a command-line value as nodes, so it is parsed like YAML but errors name the flag."""
    if isinstance(value, list):
        value = [_flag(flag, item, problems) for item in value]
    elif isinstance(value, Mapping):
        value = {name: _flag(_FLAGS.get(name, flag), value[name], problems) for name in value}
    bare = isinstance(value, str) and value.lower() not in ("null", "~")
    return Node(value, flag, problems, setting=setting, bare=bare)


def _with_connection(root: Node, connection: Connection) -> Node:
    """Returns the configuration with the flags -b, -X, -F and --schema-registry laid over it."""
    kafka, registry, problems = {}, {}, root.problems
    if (brokers := connection.brokers) is not None:
        kafka["bootstrap.servers"] = _flag("-b", brokers, problems, "kafka.bootstrap.servers")
    for text in connection.properties:
        name, equals, value = text.partition("=")
        if equals:
            kafka[canonical(name.strip())] = _flag("-X", value, problems, f"kafka.{name.strip()}")
        else:
            remedy = "Write it as in -X security.protocol=SSL."
            Node(None, "-X", problems).report("NAME=VALUE", remedy, found="no = sign")
    if (url := connection.registry) is not None:
        registry["url"] = _flag("--schema-registry", url, problems, "schema_registry.url")
    of_flags = {"kafka": kafka, "schema_registry": registry}
    if connection.client_file is not None:
        of_file = read_client_file(connection.client_file, _overridden(root, of_flags), brokers)
        problems.raise_any()  # a login that was left out would only cause more messages
        root = _overridden(root, of_file)
    return _overridden(root, of_flags)


def _overridden(root: Node, sections: dict[str, dict[str, Node]]) -> Node:
    """Returns the configuration with properties overridden by `sections`, under any alias."""
    content = dict(root.entries())
    for name, given in sections.items():
        section = root.at(name)
        if given and isinstance(section.content, dict | None):  # else reported when it is read
            kept = {n: entry for n, entry in section.entries().items() if canonical(n) not in given}
            content[name] = replace(section, content=kept | given)
    return replace(root, content=content)


if __name__ == "__main__":
    print(schema_text(), end="")
