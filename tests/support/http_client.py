"""Asking a server that runs in the test's own process."""

import json
import socket
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage, HTTPSConnection
from urllib.parse import urlencode, urlsplit

from tests.support.rig.service import Scrape


@dataclass
class Answer:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client:
    def __init__(self, url, tls=None):
        self.url, self.tls = url, tls
        self.address = urlsplit(url).hostname, urlsplit(url).port

    def get(self, path, parameters=None, headers=None, method="GET"):
        if self.tls:
            connection = HTTPSConnection(*self.address, timeout=8, context=self.tls)
        else:
            connection = HTTPConnection(*self.address, timeout=8)
        try:
            query = f"?{urlencode(parameters)}" if parameters else ""
            connection.request(method, path + query, headers=headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def scrape(self):
        answer = self.get("/metrics")
        assert answer.status == 200
        return Scrape(answer.body.decode())

    def connect(self):
        return socket.create_connection(self.address, timeout=8)
