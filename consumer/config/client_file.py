"""Reads the file of `-F`, which holds the properties of kcat or of a Java client.

The file was written for another program, so only its connection is taken: where the brokers and the
Schema Registry are, and how to log in. Its group and its tuning are left out. Whatever bears on the
login is translated to librdkafka's names or refused, and no message quotes a credential.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from consumer.config.kafka import MSK_PROPERTIES, MSK_REGION, REGISTRY, canonical
from consumer.runtime import UsageError
from consumer.settings.nodes import Node, Problems, SettingError, read_limited
from consumer.settings.parsers import Parser

Entries = dict[str, Node]

# Properties that only one of the two kinds of client has. They show whose syntax a file is in.
_KCAT_ONLY = re.compile(
    r"sasl\.(username|password|mechanisms|oauthbearer\.(method|config|extensions|client\.(id|sec)))"
    r"|ssl\.(ca\.|crl\.|certificate\.|key\.(location|pem))|metadata\.broker\.list|enable\.s|kcat\."
)
_JAVA_ONLY = re.compile(
    r"sasl\.(jaas|login|client)\.|ssl\.(truststore\.|keystore\.(type|key|certificate))"
    r"|(key|value)\.(de)?serializer|basic\.auth\.credentials\.source"
)
_PROPERTY = re.compile(r"([\w.-]+)\s*[=:]\s*(.*)|([\w-]+\.[\w.-]+)\s+(.*)")
_CREDENTIAL = re.compile("password|passphrase|secret|user.info|token$")

# The properties that are taken. Any other is tuning, or belongs to the other program.
_CONNECTION = (
    *("bootstrap.servers", "client.id", "client.rack", "client.dns.lookup", "debug", "plugin."),
    *("security.", "ssl.", "sasl.", "https.", "oauth.", "aws.", "enable.ssl.", "enable.sasl."),
    *("broker.address.family", "socket.keepalive.enable", "connections.max.idle.ms"),
)
_REGISTRY_CONNECTION = ("url", "basic.", "bearer.", "ssl.", "proxy")
_PREFIXED_LOGIN = re.compile(r"(?i)(?!schema\.registry).+[._](security[._]protocol|sasl[._].+)")
# Java's properties and JAAS options that change neither who logs in nor how.
_IMMATERIAL = re.compile(
    r"(oauth\.)?ssl\.(protocol|enabled\.protocols|\w+manager\.algorithm|\w+store\.type)"
    r"|(oauth\.)?ssl\.truststore\.password|sasl\.login\.(refresh|retry|connect|read)\..+"
    r"|oauth\.(\w+\.timeout\.seconds|http\.retr.+|max\.token\.expiry\.seconds|username\.claim)"
    r"|aws(DebugCreds|MaxRetries|MaxBackOffTimeMs|StsRegion)|serviceName|debug"
)
# The Java classes whose login librdkafka or AWS's signer can make too.
_MSK_CLASSES = ("IAMLoginModule", "IAMClientCallbackHandler", "IAMOAuthBearerLoginCallbackHandler")
_KNOWN_CLASSES = (
    *("PlainLoginModule", "ScramLoginModule", "OAuthBearerLoginModule", *_MSK_CLASSES),
    *("OAuthBearerLoginCallbackHandler", "JaasClientOauthLoginCallbackHandler"),
    *("DefaultJwtRetriever", "ClientCredentialsJwtRetriever"),
)
_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.(?:amazonaws\.com|on\.aws)")
_TOKEN_URL = "sasl.oauthbearer.token.endpoint.url"
_JAAS_OPTIONS = {
    "username": "sasl.username",
    "password": "sasl.password",
    **dict.fromkeys(("clientId", "oauth.client.id"), "sasl.oauthbearer.client.id"),
    **dict.fromkeys(("clientSecret", "oauth.client.secret"), "sasl.oauthbearer.client.secret"),
    **dict.fromkeys(("scope", "oauth.scope"), "sasl.oauthbearer.scope"),
    "oauth.token.endpoint.uri": _TOKEN_URL,
    "awsProfileName": MSK_PROPERTIES["profile"],
    "awsRoleArn": MSK_PROPERTIES["role_arn"],
    "awsRoleSessionName": MSK_PROPERTIES["role_session_name"],
}
_PEM_TEXTS = {
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
}


def read_client_file(path: Path, given: Node, brokers: str | None) -> dict[str, Entries]:
    """Reads a kcat or Java properties file (-F) into `kafka` and `schema_registry` settings.

    `given` is the configuration with the other flags. A property in it, such as ssl.ca.location,
    can stand in for one that cannot be translated. `brokers` is the value of -b.
    """
    written = _read_properties(path, given.problems)
    kafka = _Translation("kafka", given.at("kafka"))
    _translate_kafka(written, kafka)
    _translate_msk(written, kafka, brokers or kafka.text("bootstrap.servers"))
    registry = _Translation("schema_registry", given.at("schema_registry"))
    if "schema.registry.url" in written or registry.given.has("url"):
        _translate_registry(written, registry, kafka)
    if "config.providers" in written:
        for node in (*kafka.entries.values(), *registry.entries.values()):
            if re.search(r"\$\{\w+:", node.text()):
                remedy = "Only Java runs config providers. Write the value in its place."
                node.report("the value itself", remedy, found="a config provider's placeholder")
    return {"kafka": kafka.entries, "schema_registry": registry.entries}


@dataclass
class _Translation:
    """A translation gathers the properties that a -F file gives to one configuration section."""

    section: str
    given: Node
    """This has the properties that a flag or the configuration sets in the section."""
    entries: Entries = field(default_factory=dict)

    def put(self, name: str, source: Node, text: str | None = None) -> None:
        """Sets a property to `text`, or else to `source`'s value. Errors cite `source`'s line."""
        content = source.content if text is None else text
        self.entries[name] = replace(source, content=content, setting=f"{self.section}.{name}")

    def text(self, name: str) -> str:
        """Returns the value of a property that has been translated, or "" if there is none."""
        return _text(self.entries, name)


def _translate_kafka(written: Entries, kafka: _Translation) -> None:
    """Puts the properties that say where the brokers are and how to log in into `kafka`."""
    if _text(written, "sasl.jaas.config"):  # first, because properties win over its options
        _translate_jaas(written["sasl.jaas.config"], kafka)
    for name, node in _translate_stores(written, kafka).items():
        if name == "ssl.endpoint.identification.algorithm":
            kafka.put(name, node, node.text() or "none")
        elif not node.text() or name == "sasl.jaas.config" or _IMMATERIAL.fullmatch(name):
            continue
        elif name.startswith("sasl.") and name.endswith(".class"):
            _check_class(node, node.text())
        elif name in _PEM_TEXTS:
            kafka.put(_PEM_TEXTS[name], node, _pem_lines(node.text()))
        elif name.startswith(_CONNECTION):
            kafka.put(name, node)  # the section refuses it if librdkafka lacks it
        elif _PREFIXED_LOGIN.fullmatch(name) and "security.protocol" not in written:
            remedy = "Write it as the client reads it, as in security.protocol=SASL_SSL."
            node.report("the name alone", remedy, found="a login property with a prefix")
    if url := kafka.entries.get(_TOKEN_URL):
        if not url.text().startswith(("https://", "http://")):
            url.report("an http:// or https:// address", "librdkafka reads no token from a file.")
        kafka.put("sasl.oauthbearer.method", url, "oidc")


def _translate_stores(written: Entries, target: _Translation, trust: str = "ssl") -> Entries:
    """Translates Java's PEM trust and key stores into `target`. Returns the other properties."""
    others = dict(written)
    if (store := others.pop("ssl.truststore.location", None)) and store.text():
        if _text(written, "ssl.truststore.type").upper() == "PEM":
            target.put(f"{trust}.ca.location", store)
        elif not target.given.has(f"{trust}.ca.location"):
            remedy = (
                "Export it with `keytool -list -rfc -keystore STORE > ca.pem`. Name that file "
                "here, and set the trust store's type to PEM."
            )
            store.report("PEM", remedy, found="a trust store of the type JKS or PKCS12")
    is_pem = _text(written, "ssl.keystore.type").upper() == "PEM"
    if is_pem and (store := others.pop("ssl.keystore.location", None)):
        target.put("ssl.certificate.location", store)
        target.put("ssl.key.location", store)
    return others


def _translate_jaas(node: Node, kafka: _Translation) -> None:
    """Translates the options of `sasl.jaas.config`, for Apache's, Strimzi's and AWS's logins."""
    module, texts = Parser(_parse_jaas, {}).read(node) or ("", {})
    if not module or not _check_class(node, module):
        return
    options = {
        name.replace("oauth.ssl.", "ssl."): replace(node, content=text)
        for name, text in texts.items()
    }
    extensions = []
    # A trust store among the options is for the token endpoint, and not for the brokers.
    for name, option in _translate_stores(options, kafka, trust="https").items():
        if name in _JAAS_OPTIONS:
            kafka.put(_JAAS_OPTIONS[name], option)
        elif name == "ssl.truststore.certificates":
            kafka.put("https.ca.pem", option, _pem_lines(option.text()))
        elif extension := re.fullmatch(r"(?:extension_|oauth\.sasl\.extension\.)(.+)", name):
            extensions.append(f"{extension[1]}={option.text()}")
        elif not _IMMATERIAL.fullmatch(name):
            # Any other name could be the second word of a password that lacks its quotes.
            is_safe = name.startswith(("oauth.", "ssl.", "aws", "tokenauth", "unsecured"))
            remedy = "Remove it if the login works without it."
            found = f"the option {name}" if is_safe else "an unknown option"
            node.report("only options that librdkafka has too", remedy, found=found)
    if extensions:
        kafka.put("sasl.oauthbearer.extensions", node, ",".join(extensions))


def _check_class(node: Node, name: str) -> bool:
    """Returns whether librdkafka can stand in for this Java class, and reports it if not."""
    if name.rpartition(".")[2] in _KNOWN_CLASSES:
        return True
    remedy = "Only a Java client can run it. Log in with PLAIN, SCRAM, OIDC or MSK's IAM."
    node.report("a login that librdkafka has too", remedy, found=f"the class {name}")
    return False


def _translate_msk(written: Entries, kafka: _Translation, brokers: str) -> None:
    """Turns either of Java's IAM logins to Amazon MSK into the region that AWS's signer needs."""
    mechanism = kafka.entries.get("sasl.mechanism")
    handler = _text(written, "sasl.login.callback.handler.class")
    if not mechanism or not (mechanism.text() == "AWS_MSK_IAM" or handler.endswith(_MSK_CLASSES)):
        return
    kafka.put("sasl.mechanism", mechanism, "OAUTHBEARER")
    if MSK_REGION in kafka.entries or kafka.given.has(MSK_REGION):
        return
    host = _MSK_HOST.search(brokers)
    if region := host[1] if host else os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION"):
        kafka.put(MSK_REGION, mechanism, region)
    else:
        remedy = f"Set AWS_REGION, or add -X {MSK_REGION}=REGION."
        mechanism.report("the region of the brokers", remedy, found="MSK's IAM login alone")


def _translate_registry(written: Entries, registry: _Translation, kafka: _Translation) -> None:
    """Puts the Schema Registry's address and login into `registry`. It may inherit `kafka`'s."""
    own = {
        name.removeprefix("schema.registry."): node
        for name, node in sorted(written.items())  # so a name with the prefix wins, as in Java
        if name.startswith(("schema.registry.", "basic.auth.", "bearer.auth.")) and node.text()
    }
    basic = own.pop("basic.auth.credentials.source", None)
    own.pop("ssl.endpoint.identification.algorithm", None)  # the name is always verified
    if "proxy.host" in own and "proxy.port" in own:
        host, port = own.pop("proxy.host"), own.pop("proxy.port")
        registry.put("proxy", host, f"http://{host.text()}:{port.text()}")
    for name, node in _translate_stores(own, registry).items():
        if name in REGISTRY.settings and name.startswith(_REGISTRY_CONNECTION):
            registry.put(name, node)
        elif name.startswith(_REGISTRY_CONNECTION) and not _IMMATERIAL.fullmatch(name):
            remedy = "Give certificates and keys as files of the type PEM, or remove the line."
            node.report("one that Confluent's Python client has", remedy, found="a Java property")
    if basic and basic.text() == "SASL_INHERIT":
        user, password = kafka.text("sasl.username"), kafka.text("sasl.password")
        if not (user and password):
            basic.report("a SASL user and password in this file", "Add them, or use USER_INFO.")
        registry.put("basic.auth.user.info", basic, f"{user}:{password}")
    elif basic and basic.text() == "URL":
        registry.entries.pop("basic.auth.user.info", None)
    elif basic and basic.text() != "USER_INFO":
        basic.report("USER_INFO, SASL_INHERIT or URL")
    if registry.text("bearer.auth.credentials.source") == "SASL_OAUTHBEARER_INHERIT":
        _inherit_oidc(registry, kafka)


def _inherit_oidc(registry: _Translation, kafka: _Translation) -> None:
    """Fills in what the Schema Registry's OIDC login lacks from the brokers' OIDC login."""
    source = registry.entries["bearer.auth.credentials.source"]
    registry.put("bearer.auth.credentials.source", source, "OAUTHBEARER")
    extensions = dict(re.findall(r"(\w+)=([^,]*)", kafka.text("sasl.oauthbearer.extensions")))
    inherited = {
        "issuer.endpoint.url": kafka.text(_TOKEN_URL),
        "client.id": kafka.text("sasl.oauthbearer.client.id"),
        "client.secret": kafka.text("sasl.oauthbearer.client.secret"),
        "scope": kafka.text("sasl.oauthbearer.scope"),
        "identity.pool.id": extensions.get("identityPoolId"),
    }
    for name, text in inherited.items():
        if text and not registry.text(f"bearer.auth.{name}"):
            registry.put(f"bearer.auth.{name}", source, text)


def _pem_lines(text: str) -> str:
    """Breaks PEM into lines. Java takes it on one line, and OpenSSL does not."""
    return "\n".join(re.findall(r"-----[A-Z0-9 ]+-----|[^\s-]{1,64}", text))


def _text(entries: Mapping[str, Node], name: str) -> str:
    return entries[name].text() if name in entries else ""


# The syntax of the file, and of a JAAS configuration within it.

_JAAS_COMMENT = r"(?:\s|/\*.*?\*/|//.*)*+"
_JAAS_WORD = r"[\w$.-]++"
_JAAS_START = re.compile(
    rf"(?i){_JAAS_COMMENT}({_JAAS_WORD})\s+(?:required|requisite|sufficient|optional)\b"
)
_JAAS_OPTION = re.compile(
    rf"{_JAAS_COMMENT}({_JAAS_WORD})\s*=\s*"
    rf"""({_JAAS_WORD}|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+')"""
)
_JAAS_END = re.compile(rf"{_JAAS_COMMENT};{_JAAS_COMMENT}")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_JAAS_CONTROLS = _CONTROLS | {"a": "\a", "b": "\b", "v": "\v"}


def _read_properties(path: Path, problems: Problems) -> Entries:
    """Reads a kcat or Java file's properties by canonical name. Of two alike, the later wins."""
    try:
        content = read_limited(path, "properties").decode("utf-8-sig")
    except UnicodeError:
        raise UsageError(f"{path}: the properties are not UTF-8 text. Save them so.") from None
    lines = [line.strip() for line in re.split(r"\r\n?|\n", content)]
    is_kcat, is_java = (any(map(names.match, lines)) for names in (_KCAT_ONLY, _JAVA_ONLY))

    def in_kcat_syntax(line: str) -> bool:
        return bool(_KCAT_ONLY.match(line)) or (is_kcat and not is_java)

    entries = {}
    for number, first_line, line in _logical_lines(lines, in_kcat_syntax):
        node = Node("", str(path), problems, number)
        if not (match := _PROPERTY.fullmatch(line)):
            node.report("NAME=VALUE", found="a line that is no property")
            continue
        name, text = canonical(match[1] or match[3]), match[2] or match[4] or ""
        node = replace(node, setting=name)
        try:
            value = _kcat_value(text) if in_kcat_syntax(line) else _java_value(text)
        except UnicodeError:
            node.report("four hex digits", "Double a plain backslash.", found="a broken \\u escape")
            continue
        could_be_either = not (is_kcat or is_java) and _CREDENTIAL.search(name)
        if could_be_either and _kcat_value(first_line) != _java_value(line):
            remedy = (
                "Java reads it as an escape, and kcat does not. Add a property that only one of "
                "them has, such as `ssl.keystore.type=PKCS12` or `ssl.ca.location=probe`."
            )
            node.report("a file that shows whose it is", remedy, found="a backslash")
        entries[name] = replace(node, content=value)
    return entries


def _logical_lines(
    lines: list[str], in_kcat_syntax: Callable[[str], bool]
) -> Iterator[tuple[int, str, str]]:
    """Yields each property of a file as its line number, its first line, and all its lines joined.

    In Java, a line goes on if it ends in an odd number of backslashes. In kcat, none does.
    """
    numbered = enumerate(lines, 1)
    for number, first in numbered:
        if not first or first.startswith(("#", "!")):
            continue
        parts = [first]
        while not in_kcat_syntax(first) and (len(parts[-1]) - len(parts[-1].rstrip("\\"))) % 2:
            parts[-1] = parts[-1][:-1]
            parts.append(next(numbered, (0, ""))[1])
        yield number, first, "".join(parts)


def _kcat_value(text: str) -> str:
    """Returns a value as kcat reads it: a backslash stays unless : or = follows."""
    return re.sub(r"\\+([:=])", r"\1", text)


def _java_value(text: str) -> str:
    """Returns a value as `java.util.Properties` reads it, trimmed as Kafka trims it."""

    def unescape(match: re.Match[str]) -> str:
        if match[2] == "u":
            raise UnicodeError
        return chr(int(match[1], 16)) if match[1] else _CONTROLS.get(match[2], match[2])

    halves = re.sub(r"\\(?:u([0-9a-fA-F]{4})|(.))", unescape, text)
    return halves.encode("utf-16", "surrogatepass").decode("utf-16").strip()  # joins their pairs


def _parse_jaas(node: Node) -> tuple[str, dict[str, str]]:
    """Parses `sasl.jaas.config` into its login module and options, or raises SettingError."""
    text, expected = node.text(), 'MODULE required NAME="VALUE" ...;'
    if not (start := _JAAS_START.match(text)):
        raise SettingError(expected, found="no login module with its flag")
    options, position = {}, start.end()
    while option := _JAAS_OPTION.match(text, position):
        options[option[1]] = _jaas_value(option[2])
        position = option.end()
    if not _JAAS_END.fullmatch(text, position):
        remedy = (
            'Put double quotes around each value, write a quote inside one as \\\\", and end '
            "with one semicolon. A line that goes on must end in a backslash."
        )
        found = "a stray quote or a value without quotes" if text[position:] else "no semicolon"
        raise SettingError(expected, remedy, found=found)
    return start[1], options


def _jaas_value(token: str) -> str:
    """Returns a JAAS option's value, unquoted and unescaped as by Java's `StreamTokenizer`."""

    def unescape(match: re.Match[str]) -> str:
        return chr(int(match[1], 8)) if match[1] else _JAAS_CONTROLS.get(match[2], match[2])

    if not token.startswith(("'", '"')):
        return token
    return re.sub(r"\\(?:([0-3][0-7]{0,2}|[4-7][0-7]?)|(.))", unescape, token[1:-1])
