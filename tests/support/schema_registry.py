"""A Schema Registry for tests: what serializers and readers use of the REST API."""

import base64
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from google.protobuf.descriptor_pb2 import FileDescriptorSet


class RegistryServer(ThreadingHTTPServer):
    """Answers as Confluent's server does, contexts included, unless these are changed.

    - `login` asks for credentials, `outage` is an HTTP status, and `delay` is in seconds.
    - Clear `awake` to hang. Set `drip` to "head" or "body" to send a byte a second from there on;
      an answer that has begun to drip never ends, and is in `dripping` until the client hangs up.
    - `on_subject` is "ignore", an HTTP status, "require" (the id must be under that subject), or
      "unnamed" (as older servers do, the answer does not name the subject that was found).
    - `karapace` gives Karapace's descriptors.

    It is also an OAuth token endpoint, at /token.
    """

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.schemas = []
        self.requests = []
        self.dripping = set()
        self.login = self.outage = self.drip = self.on_subject = None
        self.delay = 0
        self.karapace = False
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

    def add(self, subject, schema, kind="AVRO", references=(), source=None):
        """`source` is the .proto that the descriptor comes from, if that is not `schema`."""
        same = [each for each in self.schemas if each["subject"] == subject]
        for entry in same:
            if entry["schema"] == schema:
                return entry
        context = _context(subject)
        entry = {
            "subject": subject,
            "version": len(same) + 1,
            "id": sum(each["context"] == context for each in self.schemas) + 1,
            "guid": str(uuid.UUID(int=len(self.schemas) + 1)),
            "schema": schema,
            "schemaType": kind,
            "references": list(references),
            "context": context,
            "source": source or schema,
        }
        self.schemas.append(entry)
        return entry

    def answer(self, path, query, body):
        serialized = query.get("format") == "serialized"
        match [unquote(part) for part in path.strip("/").split("/")]:
            case ["token"]:
                return 200, {"access_token": "made-up", "token_type": "Bearer", "expires_in": 3600}
            case ["subjects", subject] | ["subjects", subject, "versions"] if body:
                body = json.loads(body)
                kind, references = body.get("schemaType", "AVRO"), body.get("references") or ()
                return self._show(self.add(subject, body["schema"], kind, references))
            case ["subjects", subject, "versions", version]:
                entry = self._find(subject=subject, version=int(version))
                return self._show(entry, serialized and not self.karapace, error_code=40402)
            case ["schemas", "ids", *_] if "subject" in query and type(self.on_subject) is int:
                return self.on_subject, {"error_code": self.on_subject, "message": "No subjects"}
            case ["schemas", "ids", number]:
                status, answer = self._show(self._by_id(int(number), query), serialized)
                if "subject" not in query or self.on_subject in ("ignore", "unnamed"):
                    answer.pop("subject", None)
                return status, answer
            case ["schemas", "ids", number, "versions"] if self.on_subject != "ignore":
                entry = self._by_id(int(number), query)
                return 200, [{"subject": entry["subject"], "version": entry["version"]}]
            case ["schemas", "guids", guid] if self.knows_guids:
                return self._show(self._find(guid=guid), serialized)
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _by_id(self, number, query):
        """Under the subject in the default context, then in any other, then by the id alone."""
        if "subject" in query and self.on_subject != "ignore":
            for context in sorted({each["context"] for each in self.schemas}):
                if entry := self._find(id=number, subject=context + query["subject"]):
                    return entry
            if self.on_subject == "require":
                return None
        return self._find(id=number, context="")

    def _find(self, **wanted):
        return next((entry for entry in self.schemas if wanted.items() <= entry.items()), None)

    def _show(self, entry, serialized=False, error_code=40403):
        """A schema that was registered as a descriptor is always shown as one."""
        if entry is None:
            return 404, {"error_code": error_code, "message": "Not found"}
        answer = {name: entry[name] for name in entry.keys() - {"context", "source"}}
        if serialized and entry["source"].startswith("syntax"):
            answer["schema"] = base64.b64encode(self._descriptor(entry)).decode()
        return 200, answer

    def _descriptor(self, entry):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "it.proto").write_text(entry["source"])
            for reference in entry["references"]:
                found = self._find(subject=reference["subject"], version=reference["version"])
                Path(folder, Path(reference["name"]).name).write_text(found["source"])
            protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "-oset", "it.proto"]
            if subprocess.run(protoc, cwd=folder, capture_output=True).returncode:
                return b"no descriptor"
            [file] = FileDescriptorSet.FromString(Path(folder, "set").read_bytes()).file
        for message in file.message_type if self.karapace else ():
            # Neither the oneof that stands for `optional`, nor the entry type of a map.
            del message.oneof_decl[:], message.nested_type[:]
        return file.SerializeToString()


def _context(subject):
    return re.match(r"(:\.[^:]*:)?", subject)[0]


def prefix_of(entry):
    return b"\0" + entry["id"].to_bytes(4)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        server.requests.append((address.path, query))
        server.awake.wait()
        time.sleep(server.delay)
        if drip := server.drip:
            self._drip(b"HTTP/1.0 200 OK\r\n" + (b"\r\n" if drip == "body" else b"Padding:"))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        expected = server.login and "Basic " + base64.b64encode(server.login.encode()).decode()
        refusal = server.outage or (expected and self.headers["Authorization"] != expected and 401)
        if refusal:
            status, answer = refusal, {"error_code": refusal, "message": "No"}
        else:
            status, answer = server.answer(address.path, query, body)
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def _drip(self, start):
        """Ends only by raising, when the client has gone."""
        self.server.dripping.add(self)
        try:
            self.wfile.write(start)
            while True:
                self.wfile.write(b" ")
                time.sleep(1)
        finally:
            self.server.dripping.remove(self)

    def log_message(self, *_):
        pass
