"""A proxy before each broker, which makes the network or the broker misbehave on request."""

import asyncio
import contextlib
import math
import threading
import time
from dataclasses import dataclass

from tests.support.rig import protocol
from tests.support.rig.protocol import Api, Request
from tests.support.rig.waiting import free_port

MSK_SERVERLESS_SETTINGS = {
    "cleanup.policy",
    "compression.type",
    "max.message.bytes",
    "message.timestamp.difference.max.ms",
    "message.timestamp.type",
    "retention.bytes",
    "retention.ms",
}
_BEFORE_TOPIC_IDS = {Api.METADATA: 9, Api.FETCH: 12, Api.PRODUCE: 8}


@dataclass
class Hold:
    apis: tuple
    seconds: float
    times: float
    count: int = 0
    """The requests that it has met."""

    def __str__(self):
        return f"{self.count} of {'/'.join(api.name for api in self.apis)} for {self.seconds} s"

    def end(self):
        """Answers that are held go out at once, and no more are held."""
        self.seconds = self.times = 0


class _Route:
    def __init__(self, broker):
        self.broker, self.port = broker, free_port()
        self.server = None
        self.passable = asyncio.Event()
        self.connections = set()


class Proxy:
    """`brokers` maps node ids to listeners, which must advertise `addresses[node]`."""

    def __init__(self, brokers):
        self._routes = {node: _Route(address) for node, address in brokers.items()}
        self.addresses = {node: f"127.0.0.1:{r.port}" for node, r in self._routes.items()}
        self.bootstrap = ",".join(self.addresses.values())
        self._holds = []
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True).start()
        self.reset()

    def reset(self):
        """Ends every fault. Connections that are open keep the API versions they were told."""
        for hold in self._holds:
            hold.end()
        self._holds = []
        self._highest = dict(protocol.PLAIN_VERSIONS)
        self.allowed_settings = None
        """If set, CreateTopics with any other setting is a POLICY_VIOLATION."""
        self.describe_configs_error = None
        """If set, the error code of every DescribeConfigs answer."""
        self.logins = []
        """The times of the SASL logins that succeeded. The proxy takes any PLAIN password."""
        self.logins_a_second = math.inf
        """Further logins are refused, as Amazon MSK refuses them."""
        self.refused_logins = 0
        for node in self._routes:
            self.restore(node)

    def close(self):
        for node in self._routes:
            self.cut(node)
        self._loop.call_soon_threadsafe(self._loop.stop)

    def hold(self, *apis, seconds=math.inf, times=math.inf):
        """Answers such requests that long after they came. Later answers queue up behind them."""
        self._holds = [hold for hold in self._holds if hold.times] + [Hold(apis, seconds, times)]
        return self._holds[-1]

    def cut(self, node, black_hole=False):
        """Connections are closed and refused; or, in a black hole, stay open and carry nothing."""

        async def cut(route):
            route.passable.clear()
            if not black_hole:
                if route.server:
                    route.server.close()
                route.server = None
                await self._disconnect(route)

        self._run(cut(self._routes[node]))

    def restore(self, node):
        async def restore(route):
            route.passable.set()
            route.server = route.server or await asyncio.start_server(
                lambda *client: self._serve(route, *client), "127.0.0.1", route.port
            )

        self._run(restore(self._routes[node]))

    def disconnect(self):
        for route in self._routes.values():
            self._run(self._disconnect(route))

    def hide_topic_ids(self):
        """Offers only what a broker before Kafka 2.8 would."""
        self._highest |= _BEFORE_TOPIC_IDS
        self.disconnect()

    def show_topic_ids(self):
        self._highest = {a: v for a, v in self._highest.items() if a not in _BEFORE_TOPIC_IDS}
        self.disconnect()

    def hide(self, api):
        self._highest[api] = None
        self.disconnect()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _disconnect(self, route):
        for connection in route.connections:
            connection.cancel()
        await asyncio.gather(*route.connections, return_exceptions=True)

    async def _serve(self, route, from_client, to_client):
        route.connections.add(asyncio.current_task())
        with contextlib.ExitStack() as stack:
            stack.callback(route.connections.discard, asyncio.current_task())
            stack.callback(to_client.close)
            stack.enter_context(contextlib.suppress(OSError, asyncio.CancelledError))
            await route.passable.wait()
            from_broker, to_broker = await asyncio.open_connection(*route.broker.split(":"))
            stack.callback(to_broker.close)
            asked, answered = asyncio.Queue(), asyncio.Queue()
            pumps = [
                asyncio.create_task(self._pass_requests(route, from_client, to_broker, asked)),
                asyncio.create_task(self._take_answers(route, from_broker, answered)),
                asyncio.create_task(self._pass_answers(route, asked, answered, to_client)),
            ]
            for pump in pumps:
                stack.callback(pump.cancel)
            for ended in (await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED))[0]:
                ended.result()

    async def _pass_requests(self, route, from_client, to_broker, asked):
        while frame := await _receive(route, from_client):
            request = Request(frame)
            hold = next(
                (h for h in self._holds if request.api in h.apis and h.count < h.times), None
            )
            if hold:
                hold.count += 1
            own_answer = self._own_answer(request)
            asked.put_nowait((request, time.monotonic(), hold, own_answer))
            if not own_answer:
                _send(to_broker, frame)

    async def _take_answers(self, route, from_broker, answered):
        """Apart from `_pass_answers`, so that a broker's end is seen while an answer is held."""
        while frame := await _receive(route, from_broker):
            answered.put_nowait(frame)

    async def _pass_answers(self, route, asked, answered, to_client):
        while True:
            request, since, hold, own_answer = await asked.get()
            answer = own_answer or await answered.get()
            if request.api == Api.API_VERSIONS and request.version >= 3:
                answer = protocol.lower_versions(answer, self._highest)
            while hold and time.monotonic() < since + hold.seconds:
                await asyncio.sleep(0.05)
            await route.passable.wait()
            _send(to_client, answer)

    def _own_answer(self, request):
        """The proxy's answer to a request that is not to reach the broker, or None."""
        if request.api == Api.SASL_HANDSHAKE:
            return request.agree_to_mechanism()
        if request.api == Api.SASL_AUTHENTICATE:
            now = time.monotonic()
            if sum(at > now - 1 for at in self.logins) >= self.logins_a_second:
                self.refused_logins += 1
                return request.end_login("[0f3a]: Too many connects")
            self.logins.append(now)
            return request.end_login("")
        if request.api == Api.DESCRIBE_CONFIGS and self.describe_configs_error:
            return request.refuse_configs(self.describe_configs_error, "Failed by the proxy.")
        if request.api == Api.CREATE_TOPICS and self.allowed_settings is not None:
            topics = request.new_topics()
            if forbidden := set().union(*topics.values()) - self.allowed_settings:
                message = f"These settings are not allowed: {sorted(forbidden)}"
                return request.refuse_topics(topics, protocol.POLICY_VIOLATION, message)
        return None


async def _receive(route, reader):
    """The next frame, or None once the other side has gone."""
    try:
        frame = await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
    except (OSError, asyncio.IncompleteReadError):
        frame = None
    await route.passable.wait()
    return frame


def _send(writer, frame):
    writer.write(len(frame).to_bytes(4) + frame)
