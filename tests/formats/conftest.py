import pytest

from tests.formats.registry import RegistryServer


@pytest.fixture
def registry():
    with RegistryServer() as server:
        yield server
