import ssl
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from consumer.config.specs import HttpSpec, TlsSpec
from consumer.web.server import HttpServer
from tests.support.browser import chromium, visit  # noqa: F401
from tests.support.http_client import Client
from tests.support.published import NOW, fully_published


@pytest.fixture
def serve():
    """`serve(published, clock=, **http_settings)` gives a client of a server on a free port."""
    with ExitStack() as servers:

        def start(published=None, clock=lambda: NOW, **settings):
            spec = HttpSpec(port=0, **settings)
            server = servers.enter_context(HttpServer(published or fully_published(), spec, clock))
            trust = spec.tls and ssl.create_default_context(cafile=spec.tls.certificate)
            return Client(server.url, trust)

        yield start


@pytest.fixture
def tls(tmp_path):
    """A self-signed certificate for 127.0.0.1."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=sketchwatch.test")
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        .add_extension(address, critical=False)
        .sign(key, hashes.SHA256())
    )
    spec, pem = TlsSpec(tmp_path / "tls.crt", tmp_path / "tls.key"), serialization.Encoding.PEM
    spec.certificate.write_bytes(certificate.public_bytes(pem))
    spec.key.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return spec
