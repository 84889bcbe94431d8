"""The little of Kafka's wire protocol that the proxy reads and writes."""

import enum
import io
import struct

UNKNOWN_SERVER_ERROR, POLICY_VIOLATION, SASL_AUTHENTICATION_FAILED = -1, 44, 58


class Api(enum.IntEnum):
    """The kinds of request that sketchwatch sends, by API key."""

    PRODUCE = 0
    FETCH = 1
    LIST_OFFSETS = 2
    METADATA = 3
    OFFSET_COMMIT = 8
    OFFSET_FETCH = 9
    FIND_COORDINATOR = 10
    JOIN_GROUP = 11
    HEARTBEAT = 12
    LEAVE_GROUP = 13
    SYNC_GROUP = 14
    SASL_HANDSHAKE = 17
    API_VERSIONS = 18
    CREATE_TOPICS = 19
    INIT_PRODUCER_ID = 22
    OFFSET_FOR_LEADER_EPOCH = 23
    ADD_PARTITIONS_TO_TXN = 24
    ADD_OFFSETS_TO_TXN = 25
    END_TXN = 26
    TXN_OFFSET_COMMIT = 28
    DESCRIBE_CONFIGS = 32
    SASL_AUTHENTICATE = 36
    CONSUMER_GROUP_HEARTBEAT = 68


PLAIN_VERSIONS = {Api.CREATE_TOPICS: 4, Api.DESCRIBE_CONFIGS: 3}
"""The last versions without compact fields. `Request` can read no later ones."""


class Request:
    """A request without its length. The methods that read its body can be called once."""

    def __init__(self, frame):
        self._bytes = io.BytesIO(frame)
        self.api, self.version, self._correlation_id = self._read("hhi")
        self._string()  # the client's id

    def new_topics(self):
        """Of CreateTopics: the settings of each topic, by its name."""

        def topic():
            name = self._string()
            self._read("ih")
            self._array(lambda: (self._read("i"), self._array(lambda: self._read("i"))))
            return name, dict(self._array(lambda: (self._string(), self._string())))

        return dict(self._array(topic))

    def refuse_topics(self, names, code, message):
        """An answer to CreateTopics."""
        error = struct.pack(">h", code) + _string(message)
        return self._answer([_string(name) + error for name in names])

    def refuse_configs(self, code, message):
        """An answer to DescribeConfigs."""

        def resource():
            kind, name = self._bytes.read(1), self._string()
            self._array(self._string)
            return struct.pack(">h", code) + _string(message) + kind + _string(name) + bytes(4)

        return self._answer(self._array(resource))

    def agree_to_mechanism(self):
        """An answer to SaslHandshake."""
        return struct.pack(">ihi", self._correlation_id, 0, 1) + _string(self._string())

    def end_login(self, refusal):
        """An answer to SaslAuthenticate of version 1, which succeeds if `refusal` is empty."""
        code = SASL_AUTHENTICATION_FAILED if refusal else 0
        return struct.pack(">ih", self._correlation_id, code) + _string(refusal) + bytes(4 + 8)

    def _answer(self, results):
        throttle_ms = 0
        head = struct.pack(">iii", self._correlation_id, throttle_ms, len(results))
        return head + b"".join(results)

    def _read(self, layout):
        return struct.unpack(">" + layout, self._bytes.read(struct.calcsize(">" + layout)))

    def _string(self):
        return self._bytes.read(max(self._read("h")[0], 0)).decode()

    def _array(self, element):
        return [element() for _ in range(self._read("i")[0])]


def lower_versions(answer, highest):
    """Rewrites an ApiVersions answer of version 3 or 4. A highest of None leaves the API out."""
    head, count, entry = answer[:6], answer[6] - 1, struct.Struct(">hhhB")
    assert count < 127, "the count no longer fits one byte"
    end = 7 + count * entry.size
    kept = [
        entry.pack(api, low, min(high, highest.get(api, high)), tags)
        for api, low, high, tags in entry.iter_unpack(answer[7:end])
        if highest.get(api, high) is not None
    ]
    return head + bytes([len(kept) + 1]) + b"".join(kept) + answer[end:]


def _string(text):
    return struct.pack(">h", len(text.encode())) + text.encode()
