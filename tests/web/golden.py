"""The golden scrape. After an intended change, write it anew: python -m tests.web.golden"""

from pathlib import Path

from consumer.config.specs import HttpSpec
from consumer.web.metrics import release
from consumer.web.server import HttpServer
from tests.support.http_client import Client
from tests.support.published import NOW, fully_published

GOLDEN = Path(__file__).with_suffix(".prom")


def steady(body):
    """A scrape without what differs between processes and releases."""
    lines = body.decode().replace(f'version="{release()}"', 'version="X"').splitlines(True)
    return "".join(line for line in lines if "process_" not in line)


if __name__ == "__main__":
    with HttpServer(fully_published(), HttpSpec(port=0), lambda: NOW) as server:
        GOLDEN.write_text(steady(Client(server.url).get("/metrics").body), encoding="utf-8")
