"""Schemas from a Schema Registry, through Confluent's client."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, NamedTuple
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import OAuthTokenError, SchemaRegistryError

from consumer.formats.framing import SchemaId
from consumer.model.errors import UnavailableError, UsageError

# The caller retries, and has checkpoints to write meanwhile.
_IMPATIENT = {"timeout": 3, "max.retries": 0}
_NOT_FOUND = {40401, 40402, 40403}  # subject, version, schema
_REFUSED = {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}
_UNUSED_ID = 2**31 - 1

Properties = Mapping[str, str | int | float | bool]


class Registered(NamedTuple):
    type: str
    text: str
    references: dict[str, str]
    """Texts by name, each after those that it needs."""


class Registry:
    def __init__(self, properties: Properties) -> None:
        for name in ("httpx", "httpx2"):  # they log each address, with any password in it
            logging.getLogger(name).setLevel(logging.WARNING)
        try:
            self._client: Any = SchemaRegistryClient({**_IMPATIENT, **properties})
        except (ValueError, TypeError, OSError) as error:
            raise UsageError(f"schema_registry: the settings cannot be used: {error}") from None

    def fetch(self, schema_id: SchemaId, spelling: str | None) -> Registered | None:
        """None if the registry says that it has no such schema; UnavailableError if in doubt."""
        try:
            schema = self._schema(schema_id, spelling)
            references: dict[str, str] = {}
            self._gather(schema, spelling, references, set())
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                return None
            raise UnavailableError(_explain(error.http_status_code)) from None
        except OAuthTokenError:
            raise UnavailableError(
                "No token for the Schema Registry could be had. "
                "Check the bearer.auth settings of `schema_registry`."
            ) from None
        except Exception as error:  # the client passes on whatever its HTTP library raises
            raise UnavailableError(
                f"The Schema Registry does not answer ({type(error).__name__}: {error}). "
                "Check `schema_registry.url`, and `ssl.ca.location` for a private CA."
            ) from None
        return Registered(schema.schema_type or "AVRO", schema.schema_str or "", references)

    def _schema(self, schema_id: SchemaId, spelling: str | None) -> Any:
        if not isinstance(schema_id, UUID):
            return self._client.get_schema(schema_id, fmt=spelling)
        try:
            return self._client.get_schema_by_guid(str(schema_id), spelling)
        except SchemaRegistryError as error:
            if error.http_status_code == HTTPStatus.NOT_FOUND:
                # A registry from before GUIDs answers like a wrong address. An id tells them apart.
                self._client.get_schema(_UNUSED_ID)
            raise

    def _gather(
        self, schema: Schema, spelling: str | None, texts: dict[str, str], seen: set[str]
    ) -> None:
        for reference in schema.references or ():
            name = str(reference.name)
            if name not in seen:
                seen.add(name)
                found = self._client.get_version(
                    reference.subject, reference.version, deleted=True, fmt=spelling
                )
                self._gather(found.schema, spelling, texts, seen)
                texts[name] = found.schema.schema_str


def _explain(status: int) -> str:
    if status in _REFUSED:
        return (
            f"The Schema Registry refuses the credentials (HTTP {status}). Check "
            "`basic.auth.user.info` or the bearer.auth settings, and the right to read schemas."
        )
    return f"The Schema Registry answers with HTTP {status}. Check `schema_registry.url`."
