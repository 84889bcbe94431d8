"""Where Alertmanager sends its notifications in a test."""

import http.server
import json
import threading
from contextlib import contextmanager


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.alerts += [{**alert, "receiver": sent["receiver"]} for alert in sent["alerts"]]
        self.server.notifications.append(sent)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    """It listens on `url`, and `alerts` holds each alert that it was sent."""
    with http.server.HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.notifications = []
        server.alerts, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server
        finally:
            server.shutdown()
