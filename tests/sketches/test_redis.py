"""Redis applies the same estimator, so it must read our registers as we do."""

import socket

import pytest

from sketches import HyperLogLog
from tests.sketches.kinds import filled, keys
from tests.support.rig.process import Process
from tests.support.rig.programs import require
from tests.support.rig.waiting import free_port

# Dense encoding, with the cached count marked stale.
HEADER = b"HYLL" + bytes(11) + b"\x80"


class Redis(Process):
    def __init__(self, folder):
        super().__init__(folder, "redis")
        self.program, self.port = require("redis-server"), free_port()

    def command(self):
        return [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def is_ready(self):
        return "Ready to accept connections" in self.log

    def ask(self, *words):
        request = b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
        with socket.create_connection(("127.0.0.1", self.port), timeout=20) as connection:
            connection.sendall(b"*%d\r\n%b" % (len(words), request))
            with connection.makefile("rb") as reply:
                return reply.readline().strip().decode()


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.mark.parametrize("count", [1537, 10_000, 41_000, 80_000, 500_000])
def test_redis_returns_our_estimate_from_our_registers(redis, count):
    sketch = filled(HyperLogLog(14, seed=count), keys(count))
    bits = "".join(f"{rank:06b}" for rank in reversed(sketch.registers.tolist()))
    packed = int(bits, 2).to_bytes(12_288, "little")
    assert redis.ask(b"SET", b"sketch", HEADER + packed) == "+OK"
    assert redis.ask(b"PFCOUNT", b"sketch") == f":{round(sketch.estimate())}"
