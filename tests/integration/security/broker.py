"""A Kafka node that asks for a login, and the OIDC provider that it trusts."""

import base64
import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

from tests.support.rig.kraft import QUICK_JVM, KraftBroker
from tests.support.rig.waiting import wait_for

USER = "reader"
PASSWORD = "correct-horse-battery"
_MODULES = "org.apache.kafka.common.security"


class Provider(HTTPServer):
    """Gives a signed token for the client credentials USER and PASSWORD."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _TokenRequest)
        self.key = RSAKey.generate_key(2048, {"kid": "test", "alg": "RS256", "use": "sig"})
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def token(self):
        now = int(time.time())
        claims = {"sub": USER, "aud": "kafka", "iss": self.url, "iat": now, "exp": now + 3600}
        return jwt.encode({"alg": "RS256", "kid": "test"}, claims, self.key)


class _TokenRequest(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        login = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        known = login == f"{USER}:{PASSWORD}"
        answer = {"access_token": self.server.token()} if known else {"error": "invalid_client"}
        body = json.dumps(answer).encode()
        self.send_response(200 if known else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def make_certificate(folder, name):
    """Self-signed for 127.0.0.1. Returns the paths of the certificate and its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    options = f"-x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name}".split()
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", *options, *names, "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class SecureBroker(KraftBroker):
    """SECURE is SASL_SSL, and MUTUAL asks for a client certificate. USER may do nothing at first.

    The tests' own clients use the plain listener, where everything is allowed.
    """

    def __init__(self, folder, provider):
        self.provider = provider
        self.certificate, key = make_certificate(folder, "broker")
        self.client_certificate, self.client_key = make_certificate(folder, USER)
        store, keys = folder / "store.pem", folder / "keys.json"
        store.write_text(key.read_text() + self.certificate.read_text())
        keys.write_text(json.dumps(KeySet([provider.key]).as_dict(private=False)))
        secure, oauth = "listener.name.secure", f"{_MODULES}.oauthbearer.OAuthBearer"
        settings = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": store,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.client_certificate,
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN,OAUTHBEARER",
            "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.expected.issuer": provider.url,
            f"{secure}.scram-sha-512.sasl.jaas.config": (
                f"{_MODULES}.scram.ScramLoginModule required;"
            ),
            f"{secure}.plain.sasl.jaas.config": (
                f'{_MODULES}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            f"{secure}.oauthbearer.sasl.jaas.config": f"{oauth}LoginModule required;",
            f"{secure}.oauthbearer.sasl.server.callback.handler.class": (
                f"{oauth}ValidatorCallbackHandler"
            ),
        }
        super().__init__(
            folder,
            settings,
            listeners={"SECURE": "SASL_SSL", "MUTUAL": "SSL"},
            format_arguments=["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"],
            jvm=(*QUICK_JVM, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys.as_uri()}"),
        )

    def login(self, method="SCRAM-SHA-512", password=PASSWORD):
        """A `kafka` section for a SASL mechanism, OIDC, MSK or a client certificate."""
        common = {
            "bootstrap.servers": self.addresses["SECURE"],
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.certificate),
        }
        with_password = {"sasl.mechanism": method, "sasl.username": USER, "sasl.password": password}
        return common | {
            "OIDC": {
                "sasl.mechanism": "OAUTHBEARER",
                "sasl.oauthbearer.method": "oidc",
                "sasl.oauthbearer.client.id": USER,
                "sasl.oauthbearer.client.secret": password,
                "sasl.oauthbearer.token.endpoint.url": self.provider.url,
            },
            "MSK": {"aws.msk.iam.region": "eu-west-1"},
            "certificate": {
                "bootstrap.servers": self.addresses["MUTUAL"],
                "security.protocol": "SSL",
                "ssl.certificate.location": str(self.client_certificate),
                "ssl.key.location": str(self.client_key),
            },
        }.get(method, with_password)

    def allow(self, operation, name, kind="TOPIC", pattern="LITERAL"):
        """Returns when the permission is in force."""
        rule = (
            *(ResourceType[kind], name, ResourcePatternType[pattern], f"User:{USER}", "*"),
            *(AclOperation[operation], AclPermissionType.ALLOW),
        )
        for creation in self.admin.create_acls([AclBinding(*rule)]).values():
            creation.result()
        wait_for(lambda: self.admin.describe_acls(AclBindingFilter(*rule)).result(), what="the ACL")
