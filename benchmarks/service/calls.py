"""Made-up API calls, of about 450 bytes as JSON: long keys, many groups, and text to clean."""

import hashlib
import ipaddress
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.service.traffic import KEYS, Column, Names, rows, zipf

SECRET = "the benchmark's secret, which protects nothing"

_TENANTS, _URLS, _ROUTES, _HOSTS = 150, 200_000, 40, 50
_STATUSES = np.array([200] * 16 + [304, 304, 404, 500])
_SCATTER = 0x9E3779B97F4A7C15F39CC0605CEDC835  # odd, so that no two ranks share a key
_RESENT = 0.02


def _uuid(rank: int) -> str:
    return str(uuid.UUID(int=(rank + 1) * _SCATTER % 2**128))


def _network(rank: int) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    """Three networks in ten are IPv6."""
    number = rank * _SCATTER % 2**16
    if rank % 10 in (1, 4, 7):
        return ipaddress.IPv6Network(f"2001:db8:{number:x}::/48")
    return ipaddress.IPv4Network(f"10.{number >> 8}.{number & 255}.0/24")


def _address(rank: int) -> str:
    network, host = _network(rank // _HOSTS), rank % _HOSTS + 1
    return str(network[host if network.version == 4 else host * _SCATTER % 2**64])


def _route(rank: int) -> str:
    section = "api" if rank % 2 else "shop"
    return f"/{section}/v2/catalog-{chr(97 + rank % 26) * (1 + rank // 26)}/{{id}}/reviews"


def _url(rank: int) -> str:
    path = _route(rank % _ROUTES).format(id=_uuid(rank))
    return f"https://shop.example.com{path}?page={rank % 7}&sort=new"


def _digest(rank: int) -> str:
    key = hashlib.scrypt(SECRET.encode(), salt=b"sketchwatch secret", n=2**13, r=8, p=1, dklen=32)
    name = _uuid(rank).encode()
    return hashlib.blake2b(name, key=key, digest_size=12, person=b"redact").hexdigest()


class Calls:
    """Addresses and URLs follow Zipf 1.1, users and 150 tenants 0.8. One call in 50 is resent."""

    names: Names = {  # noqa: RUF012
        "user": _uuid,
        "digest": _digest,
        "login": "user-{}".format,
        "ip": _address,
        "network": lambda rank: str(_network(rank)),
        "url": _url,
        "route": _route,
        "tenant": "tenant-{}".format,
    }

    def __init__(self, count: int) -> None:
        self.count = count
        random = np.random.default_rng(0)
        users, ips = zipf(random, 0.8, KEYS, count), zipf(random, 1.1, KEYS, count)
        urls = zipf(random, 1.1, _URLS, count)
        self.columns: dict[str, Column] = {
            **dict.fromkeys(("user", "digest", "login"), users),
            "ip": ips,
            "network": ips // _HOSTS,
            "url": urls,
            "route": urls % _ROUTES,
            "is_api": urls % 2,
            "tenant": zipf(random, 0.8, _TENANTS, count),
            "status": random.choice(_STATUSES, count),
            "millis": random.lognormal(5, 1, count).astype(np.int64) + 1,
            "id": np.cumsum(random.random(count) >= _RESENT),
        }
        self.columns["failed"] = (self.columns["status"] >= 500).astype(np.int64)
        self.columns["seconds"] = self.columns["millis"] / 1000

    def requests(self) -> Iterator[dict[str, Any]]:
        user_of, ip_of, url_of = (self._spelled(name) for name in ("user", "ip", "url"))
        names = ("user", "ip", "url", "tenant", "status", "millis", "id")
        for user, ip, url, tenant, status, millis, number in rows(self.columns, names):
            yield {
                "user": user_of[user],
                "tenant": f"tenant-{tenant}",
                "ip": ip_of[ip],
                "url": url_of[url],
                "status": status,
                "millis": millis,
                "login": (" User-{} " if number % 3 else "user-{}").format(user),
                "forwarded": f"{ip_of[ip]}, 192.0.2.{number % 8}",
                "message": f"served {status} to {ip_of[ip]} in {millis} ms",
                "context": f'{{"login": "user-{user}", "retries": {number % 3}}}',
                "time": None,
                "headers": {"message-id": f"{(number + 1) * _SCATTER % 2**128:032x}"},
            }

    def _spelled(self, name: str) -> dict[int, str]:
        return {rank: self.names[name](rank) for rank in np.unique(self.columns[name]).tolist()}
