"""For -F: the properties of kcat or of a Java client, as the sections of a configuration.

Such a file was written for another program, so only what it says about the connection is taken.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from consumer.config.kafka import MSK_REGION, OWNED, REGISTRY, canonical, unknown_remedy
from consumer.runtime import UsageError
from consumer.settings.nodes import Node, Place, Problems

Entries = dict[str, Node]

_MAX_BYTES = 2**20
_ENTRY = re.compile(r"([\w.-]+)\s*[=:]\s*(.*)")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))")
_JAAS_OPTION = re.compile(r"""([\w.]+)\s*=\s*(?:(["'])((?:\\.|(?!\2).)*)\2|([^\s;]+))""")
_JAAS_NAMES = {
    "username": "sasl.username",
    "password": "sasl.password",
    "clientId": "sasl.oauthbearer.client.id",
    "clientSecret": "sasl.oauthbearer.client.secret",
    "scope": "sasl.oauthbearer.scope",
}
_RENAMED = {
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
    "fetch.max.wait.ms": "fetch.wait.max.ms",
}
_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")
# Joining the other program's group would take partitions away from it.
_OF_THE_OTHER_PROGRAM = ("group.", "partition.assignment.", "transaction.")
_JAVA_PLUMBING = (
    *("sasl.login.", "sasl.client.callback.", "ssl.protocol", "ssl.enabled.protocols"),
    *("ssl.truststore.type", "ssl.truststore.password", "ssl.keystore.type"),
)


def read_client_file(path: Path, problems: Problems, brokers: str | None) -> dict[str, Entries]:
    """The entries of `kafka` and `schema_registry`. Mistakes are reported when those are read."""
    written = dict(_entries(path, problems))
    registry = {
        short: replace(node, setting=f"schema_registry.{short}")
        for name, node in written.items()
        if (short := name.removeprefix("schema.registry.")) in REGISTRY.settings
        and (short != name or name.startswith(("basic.auth.", "bearer.auth.")))
    }
    kafka = dict(pair for name in written for pair in _translated(name, written))
    if (mechanism := kafka.get("sasl.mechanism")) and mechanism.content == "AWS_MSK_IAM":
        host = _MSK_HOST.search(brokers or _text(kafka, "bootstrap.servers"))
        if region := host[1] if host else os.environ.get("AWS_REGION"):
            kafka[MSK_REGION] = replace(kafka.pop("sasl.mechanism"), content=region)
    return {
        "kafka": {name: replace(node, setting=f"kafka.{name}") for name, node in kafka.items()},
        "schema_registry": registry if "url" in registry else {},
    }


def _entries(path: Path, problems: Problems) -> Iterator[tuple[str, Node]]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        lines = enumerate(re.split(r"\r\n?|\n", data.decode("utf-8-sig")), 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot read the properties: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{path}: the properties are not UTF-8 text. Save them so.") from None
    if len(data) > _MAX_BYTES:
        raise UsageError(f"{path}: a file of properties may have at most 1 MiB.")
    for number, line in lines:
        if not (line := line.strip()) or line.startswith(("#", "!")):
            continue
        while (len(line) - len(line.rstrip("\\"))) % 2:
            line = line[:-1] + next(lines, (0, ""))[1].strip()
        place = Place(str(path), number)
        if entry := _ENTRY.fullmatch(line):
            yield (
                canonical(entry[1]),
                Node(entry[2], place, "", problems, Path.cwd(), expands=False),
            )
        else:
            problems.add(place, "", "a line that is no property", "NAME=VALUE", "")


def _translated(name: str, written: Entries) -> Iterator[tuple[str, Node]]:
    node, text = written[name], _text(written, name)
    is_pem = _text(written, name.replace(".location", ".type")).upper() == "PEM"
    if name == "sasl.jaas.config":
        yield from ((n, replace(node, content=value)) for n, value in _login(_unescaped(text)))
    elif name in _RENAMED:
        yield _RENAMED[name], replace(node, content=_pem_lines(_unescaped(text)))
    elif name == "ssl.truststore.location" and is_pem:
        yield "ssl.ca.location", node
    elif name == "ssl.keystore.location" and is_pem:
        yield from (("ssl.certificate.location", node), ("ssl.key.location", node))
    elif name == "ssl.endpoint.identification.algorithm":
        yield name, replace(node, content=text or "none")
    elif name == "sasl.oauthbearer.token.endpoint.url":
        yield from (("sasl.oauthbearer.method", replace(node, content="oidc")), (name, node))
    elif name in OWNED or name.startswith(_OF_THE_OTHER_PROGRAM + _JAVA_PLUMBING):
        return
    elif name.startswith(("ssl.", "sasl.", "security.", "aws.")) or not unknown_remedy(name):
        yield name, node  # one that guards the connection is refused rather than left out


def _login(jaas: str) -> Iterator[tuple[str, str]]:
    options = {m[1]: _unescaped(m[3] or m[4] or "") for m in _JAAS_OPTION.finditer(jaas)}
    yield from ((ours, options[name]) for name, ours in _JAAS_NAMES.items() if name in options)
    extensions = [
        f"{name.removeprefix('extension_')}={value}"
        for name, value in options.items()
        if name.startswith("extension_")
    ]
    if extensions:
        yield "sasl.oauthbearer.extensions", ",".join(extensions)


def _unescaped(text: str) -> str:
    """Only for Java's own properties: to kcat, a backslash in a password is a backslash."""
    named = {"n": "\n", "r": "\r", "t": "\t"}
    return _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else named.get(m[2], m[2]), text)


def _pem_lines(text: str) -> str:
    """Java takes PEM on one line, and OpenSSL does not."""
    return "\n".join(re.findall(r"-----[A-Z0-9 ]+-----|[^\s-]{1,64}", text))


def _text(entries: Entries, name: str) -> str:
    return entries[name].text() if name in entries else ""
