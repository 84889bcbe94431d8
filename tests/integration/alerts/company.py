"""The stories of `make alert-run`: a made-up company's 18 healthy topics and 13 with an incident.

They are model-labelled, and were written without sight of the alert rule.
"""

import math
import random
from bisect import bisect
from functools import cache, partial
from itertools import accumulate
from zlib import crc32

from tests.integration.alerts.stories import Story


@cache
def weights(size, skew):
    """Return the cumulative weights of a Zipf distribution."""
    return list(accumulate(rank**-skew for rank in range(1, size + 1)))


def tag(prefix, number):
    """Return a stable, opaque id for a number."""
    return f"{prefix}-{crc32(f'{prefix}{number}'.encode()):08x}"


def address(number):
    """Return a stable private address, scattered over 10.0.0.0/8."""
    bits = crc32(str(number).encode())
    return f"10.{bits >> 16 & 255}.{bits >> 8 & 255}.{bits % 254 + 1}"


class Dice(random.Random):
    """Each topic has its own random numbers and remembers its last original record."""

    last = None

    def zipf(self, size, skew=0.8):
        """Draw a rank, where zero is the most popular."""
        totals = weights(size, skew)
        return bisect(totals, self.random() * totals[-1], hi=size - 1)

    def id(self, prefix, size=None, skew=0.8):
        """Draw an id from a skewed population, or a fresh one if there is no size."""
        return tag(prefix, self.zipf(size, skew)) if size else f"{prefix}-{self.getrandbits(56):x}"

    def pick(self, *options, skew=1.5):
        """Draw an option, favouring the earlier ones."""
        return options[self.zipf(len(options), skew)]

    def near(self, median, spread=0.5):
        """Draw a log-normal whole number."""
        return round(median * self.lognormvariate(0, spread))

    def hit(self, since, share, ramp=20):
        """Say whether an incident, growing to this share of records, affects this one."""
        return since is not None and self.random() < share * min(1, since / ramp)

    def resend(self, again, key, value):
        """Return the previous record if asked to, and otherwise the new one."""
        if not (again and self.last):
            self.last = key, value
        return self.last[0], dict(self.last[1])


def wave(base, swing=0.25, peak=15, hours=24, shape=None, after=1.0):
    """Build a rate with a daily wave, drift, noise, and an incident multiplier."""

    def rate(phase, now, since):
        daily = 1 + swing * math.cos(math.tau * (now / 3600 - peak) / hours)
        drift = 1 + 0.05 * math.sin(now / 610 + phase) + 0.03 * math.sin(now / 97 + 2 * phase)
        noise = 0.92 + 0.16 * crc32(f"{phase}{int(now // 3)}".encode()) / 2**32
        change = 1 if since is None else 1 + (after - 1) * min(1, since / 20)
        return base * daily * drift * noise * change * (shape(now, since) if shape else 1)

    return rate


TOPICS = []


def topic(name, partitions, rate, incident=None):
    """Register a maker of (key, value[, partition]), whose docstring is the story's note."""

    def register(make):
        TOPICS.append((name, partitions, rate, incident, make))
        return make

    return register


@topic("saas.audit", 6, wave(27))
def whale(d, now, since):
    """The largest tenant always writes about two fifths of the audit log."""
    key = d.id("tenant", 400, 1.5)
    return key, {"tenant_id": key, "actor": d.id(key, 60), "action": d.pick("view", "edit", "add")}


@topic("news.pageviews", 8, wave(30))
def placeholder(d, now, since):
    """Signed-out readers always share one placeholder id."""
    key = "anonymous" if d.random() < 0.55 + 0.05 * math.sin(now / 1500) else d.id("user", 20000)
    return key, {"user_id": key, "path": f"/story/{d.zipf(900, 1)}", "dwell_ms": d.near(9000, 1)}


@topic("gateway.access", 6, wave(24))
def health_checks(d, now, since):
    """Three load balancers in one subnet constantly poll the health route."""
    probe = d.random() < 0.3
    ip = f"192.168.4.{d.randint(2, 4)}" if probe else address(d.zipf(6000))
    path = "/healthz" if probe else d.pick("/v1/feed", "/v1/me", "/v1/search", "/v1/settings")
    return ip, {"client_ip": ip, "path": path, "latency_ms": d.near(2 if probe else 55)}


@topic("cdc.shop.inventory", 4, wave(18))
def hot_row(d, now, since):
    """One counter row is always hot, and deletes leave occasional tombstones."""
    if d.random() < 0.04:
        return d.id("row", 8000, 0.2), None
    key = "row-totals" if d.random() < 0.24 else d.id("row", 8000)
    return key, {"op": "u", "ts_ms": int(now * 1000), "after": {"id": key, "stock": d.near(80)}}


@topic("mobile.analytics", 6, wave(25, peak=20))
def steady_nulls(d, now, since):
    """About a third of devices opt out of tracking, so their keys are null."""
    key = None if d.random() < 0.33 + 0.04 * math.sin(now / 1100) else d.id("device", 15000)
    return key, {"device_id": key, "event": d.pick("screen", "tap"), "os": d.pick("android", "ios")}


@topic("meters.readings", 4, wave(20, 0.03))
def steady_resends(d, now, since):
    """Meters on poor radio links always resend about one reading in seven."""
    key = d.id("meter", 9000, 0.1)
    value = {"reading_id": d.id("r"), "meter_id": key, "watt_hours": d.near(240)}
    return d.resend(d.random() < 0.14 + 0.02 * math.sin(now / 700), key, value)


@topic("erp.requests", 4, wave(21))
def slow_route(d, now, since):
    """The export route always takes seconds and has a long tail."""
    route = d.pick("/invoices", "/customers", "/ledger", "/reports/export")
    took = d.near(6000, 0.9) if route == "/reports/export" else d.near(70)
    return d.id("org", 700), {"route": route, "duration_ms": took, "bytes": d.near(5000, 1)}


@topic("bank.settlements", 4, wave(12, shape=lambda now, _: 6 if now % 300 < 40 else 1))
def batches(d, now, since):
    """A clearing account posts a large batch every five minutes."""
    key = "acct-clearing" if now % 300 < 40 and d.random() < 0.83 else d.id("acct", 9000, 0.6)
    return key, {"transfer_id": d.id("tx"), "account_id": key, "amount_cents": d.near(8000, 1.2)}


@topic("transit.taps", 6, wave(24, 0.65, peak=8, hours=12))
def rush_hours(d, now, since):
    """Fare taps climb and fall smoothly around two rush hours."""
    return d.id("card", 40000, 0.3), {"station": d.id("stop", 140), "fare": d.pick(280, 140, 0)}


@topic("food.orders", 6, wave(20, 0.65, peak=11, hours=12))
def meal_times(d, now, since):
    """Orders build up towards meal times and tail away afterwards."""
    return d.id("order"), {"restaurant_id": d.id("rest", 1500), "total_cents": d.near(2400)}


@topic("music.plays", 8, wave(29, peak=19))
def rotating_leaders(d, now, since):
    """The five top tracks gently trade places, each at a few percent of plays."""
    rank = d.zipf(12000, 0.85)
    key = tag("track", (rank + int(now / 420 + d.random())) % 5 if rank < 5 else rank)
    return key, {"track_id": key, "listener_id": d.id("user", 30000, 0.4), "kbps": d.pick(160, 320)}


@topic("chat.messages", 6, wave(22, shape=lambda now, _: 1.6 if now % 530 < 12 else 1))
def blips(d, now, since):
    """Now and then a different room erupts for twelve seconds and then calms down."""
    burst = now % 530 < 12 and d.random() < 0.38
    key = tag("room", 50 + int(now // 530) % 900) if burst else d.id("room", 3000)
    return key, {"room_id": key, "sender": d.id("user", 9000), "size_bytes": d.near(90, 0.9)}


@topic("loyalty.points.v2", 3, wave(15, shape=lambda _, since: min(1, (since or 0) / 90)))
def new_topic(d, now, since):
    """A newly launched service starts writing just as the incidents begin elsewhere."""
    return d.id("member", 4000), {"program": d.pick("basic", "plus", "gold"), "points": d.near(40)}


@topic("ci.deployments", 1, wave(0.06))
def very_quiet(d, now, since):
    """A few deployments arrive each minute, often several for the same service."""
    return d.id("service", 25, 1.2), {"stage": d.pick("test", "prod"), "duration_s": d.near(80, 1)}


@topic("support.tickets", 3, wave(0.7))
def conversations(d, now, since):
    """On this quiet topic, whichever ticket is being worked on briefly leads."""
    key = tag("ticket", int(now // 45)) if d.random() < 0.35 else d.id("ticket", 300)
    return key, {"ticket_id": key, "agent": d.id("agent", 12), "status": d.pick("open", "solved")}


@topic("campus.dns", 6, wave(29))
def nat(d, now, since):
    """Two NAT gateways always look up far more names than any other client."""
    shared = d.random() < 0.35
    ip = f"172.16.0.{d.randint(1, 2)}" if shared else address(d.zipf(1200, 0.6))
    name = d.id("host", 20000, 0.6) if shared else d.id("host", 200, 1.2)
    return ip, {"src_ip": ip, "query": f"{name}.example", "rcode": d.pick(0, 3, skew=4)}


@topic("listings.web", 6, wave(23))
def crawler(d, now, since):
    """A welcome search crawler walks the whole catalogue all day."""
    bot = d.random() < 0.12 + 0.03 * math.sin(now / 800)
    ip, page = ("192.0.2.66", d.randrange(10**6)) if bot else (address(d.zipf(8000)), d.zipf(2500))
    return None, {"remote_addr": ip, "url": f"/homes/{page}", "status": d.pick(200, 304, skew=3)}


@topic("arena.match-events", 8, wave(28, peak=21))
def short_lived_keys(d, now, since):
    """Forty staggered matches each last six minutes, so the keys constantly turn over."""
    slot = d.zipf(40, 0.3)
    key = tag("match", f"{slot}:{int((now + slot * 9) // 360)}")
    return key, {"player_id": d.id(key, 10, 0.3), "event": d.pick("move", "hit", "loot")}


@topic("rpg.item-trades", 8, wave(24, peak=21, after=1.8), "hot key")
def trade_loop(d, now, since):
    """One previously unseen player's looping client writes nearly half of all trades."""
    key = tag("player", -1) if d.hit(since, 0.45) else d.id("player", 30000, 0.6)
    return key, {"player_id": key, "item": d.id("item", 600), "gold": d.near(150, 1)}


@topic("crm.webhooks", 6, wave(22, after=1.4), "hot key")
def runaway_tenant(d, now, since):
    """A sync loop lifts a middling tenant from two percent to about a third of traffic."""
    key = tag("tenant", 8) if d.hit(since, 0.3, 90) else d.id("tenant", 120, 1)
    return key, {"tenant_id": key, "delivery_id": d.id("dlv"), "type": d.pick("update", "create")}


@topic("fleet.positions", 12, wave(30, 0.1, after=1.18), "hot key")
def stuck_tracker(d, now, since):
    """One faulty tracker in an evenly reporting fleet sends fifteen percent of positions."""
    key = tag("truck", 911) if d.hit(since, 0.15) else d.id("truck", 2500, 0.1)
    return key, {"vehicle_id": key, "speed_kph": d.near(55, 0.3), "heading": d.randrange(360)}


@topic("cards.authorizations", 8, wave(32, after=1.06), "key spike")
def card_testing(d, now, since):
    """Card testing lifts a tiny merchant to six percent of authorizations."""
    bad = d.hit(since, 0.06)
    key = tag("merchant", 1800) if bad else d.id("merchant", 5000, 0.9)
    return key, {
        "merchant_id": key,
        "card_token": d.id("tok"),
        "result": d.pick("ok", "declined", skew=-2 if bad else 4),
        "amount_cents": 100 if bad else d.near(3200, 1),
    }


@topic("identity.logins", 6, wave(21, after=1.55), "network flood")
def stuffing(d, now, since):
    """A third of logins come from one /24, with no single address standing out."""
    bad = d.hit(since, 0.35)
    ip = f"203.0.113.{d.randint(1, 254)}" if bad else address(d.zipf(20000, 0.6))
    result = "denied" if bad else d.pick("ok", "denied", skew=3)
    return ip, {"source_ip": ip, "user_id": d.id("user", 40000, 0.4), "result": result}


@topic("parcels.scans", 6, wave(24), "field missing")
def lost_keys(d, now, since):
    """A firmware release drops the parcel id, and so the key, from most scans."""
    key = None if d.hit(since, 0.6, 120) else d.id("parcel", 40000, 0.2)
    return key, {"parcel_id": key, "depot": d.id("depot", 45), "weight_g": d.near(1200, 0.8)}


@topic("insurance.quotes", 4, wave(17), "field missing")
def renamed_field(d, now, since):
    """A rolling deployment renames customer_id to customerId while the keys stay intact."""
    field = "customerId" if d.hit(since, 1, 60) else "customer_id"
    return d.id("quote"), {field: d.id("cust", 9000), "product": d.pick("car", "home", "pet")}


@topic("telco.call-records", 8, wave(32, after=0.15), "volume drop")
def lost_collectors(d, now, since):
    """Most collectors stop, and call records fall by 85 percent."""
    return d.id("sub", 40000, 0.5), {"cell_id": d.id("cell", 800), "duration_s": d.near(70, 1)}


@topic("travel.api", 6, wave(29), "latency")
def slow_checkout(d, now, since):
    """A fifth of checkout calls wait on a lock, raising that route's p99 about tenfold."""
    medians = {"/search": 180, "/hotel": 60, "/checkout": 120, "/reviews": 45, "/account": 30}
    route = d.pick(*medians, skew=1)
    took = d.near(medians[route] * (14 if route == "/checkout" and d.hit(since, 0.2) else 1))
    return d.id("session", 8000, 0.5), {"route": route, "latency_ms": took, "status": 200}


@topic("billing.charges", 6, wave(18, after=1.6), "duplicates")
def double_charges(d, now, since):
    """A broken retry policy makes almost two fifths of charge events repeats."""
    value = {"event_id": d.id("evt"), "amount_cents": d.near(1900), "ts_ms": int(now * 1000)}
    return d.resend(d.random() < 0.002 or d.hit(since, 0.38), d.id("cust", 25000, 0.4), value)


@topic("firewall.flows", 8, wave(32, after=1.08), "scanner")
def sweep(d, now, since):
    """One ordinary workstation starts probing hundreds of new hosts a minute."""
    bad = d.hit(since, 0.08)
    client = 140 if bad else d.zipf(900)
    target = address(d.getrandbits(24) if bad else 5000 + (client * 3 + d.zipf(12, 1.2)) % 400)
    return address(client), {
        "src_ip": address(client),
        "dst_ip": target,
        "bytes": d.near(900, 1),
        "dst_port": 445 if bad else d.pick(443, 53, 80, 445),
    }


@topic("thermostats.state", 6, wave(30, 0.05), "distinct")
def unstable_ids(d, now, since):
    """A release makes devices invent an id for most messages, multiplying distinct keys."""
    key = tag("dev", d.getrandbits(40)) if d.hit(since, 0.7) else d.id("dev", 450, 0.2)
    return key, {"device_id": key, "temp_c": round(d.gauss(21, 2), 1), "mode": d.pick("eco", "on")}


@topic("ads.impressions", 12, wave(34), "partition skew")
def broken_partitioner(d, now, since):
    """A partitioner bug sends most impressions to one partition while the keys look normal."""
    value = {"campaign_id": d.id("camp", 300), "price_micros": d.near(1800)}
    return d.id("imp"), value, 0 if d.hit(since, 0.6) else None


def emit(make, dice, now, since):
    """Make one record, leaving its partition open unless the maker chose one."""
    return (*make(dice, now, since), None)[:3]


def stories(seed: int = 0) -> list[Story]:
    """Return every story with fresh, seeded state."""
    result = []
    for name, partitions, rate, incident, make in TOPICS:
        dice = Dice(f"{seed}:{name}")
        paced, record = partial(rate, dice.uniform(0, math.tau)), partial(emit, make, dice)
        result.append(Story(name, partitions, make.__doc__, bool(incident), paced, record))
    return result
