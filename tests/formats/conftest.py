import pytest

from tests.support.schema_registry import RegistryServer


@pytest.fixture
def registry():
    with RegistryServer() as server:
        yield server
