"""A Schema Registry for tests: what serializers and readers use of the REST API."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient


class RegistryServer(ThreadingHTTPServer):
    """Set `login` to ask for credentials, `outage` to an HTTP status, and clear `awake` to hang."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.schemas = []
        self.lookups = 0
        self.login = self.outage = None
        self.knows_guids = True
        self.awake = threading.Event()
        self.awake.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients that gave up are what some tests are about."""

    def client(self):
        return SchemaRegistryClient({"url": self.url})

    def add(self, subject, schema, kind="AVRO", references=()):
        same = [each for each in self.schemas if each["subject"] == subject]
        for entry in same:
            if entry["schema"] == schema:
                return entry
        entry = {
            "subject": subject,
            "version": len(same) + 1,
            "id": len(self.schemas) + 1,
            "guid": str(uuid.UUID(int=len(self.schemas) + 1)),
            "schema": schema,
            "schemaType": kind,
            "references": list(references),
        }
        self.schemas.append(entry)
        return entry

    def answer(self, path, body):
        match [unquote(part) for part in path.strip("/").split("/")]:
            case ["subjects", subject] | ["subjects", subject, "versions"] if body:
                kind, references = body.get("schemaType", "AVRO"), body.get("references") or ()
                return 200, self.add(subject, body["schema"], kind, references)
            case ["subjects", subject, "versions", version]:
                return self._find(40402, subject=subject, version=int(version))
            case ["schemas", "ids", number]:
                return self._find(40403, id=int(number))
            case ["schemas", "guids", guid] if self.knows_guids:
                return self._find(40403, guid=guid)
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _find(self, error_code, **wanted):
        self.lookups += 1
        for entry in self.schemas:
            if wanted.items() <= entry.items():
                return 200, entry
        return 404, {"error_code": error_code, "message": "Not found"}


def prefix_of(entry):
    return b"\0" + entry["id"].to_bytes(4)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.awake.wait()
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        expected = server.login and "Basic " + base64.b64encode(server.login.encode()).decode()
        refusal = server.outage or (expected and self.headers["Authorization"] != expected and 401)
        if refusal:
            status, answer = refusal, {"error_code": refusal, "message": "No"}
        else:
            status, answer = server.answer(urlsplit(self.path).path, body)
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
