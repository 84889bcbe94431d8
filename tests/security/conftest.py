import pytest

from tests.rig.kafka import NoBrokerError
from tests.rig.programs import require, unavailable
from tests.security.broker import Provider, SecureBroker


@pytest.fixture(scope="package")
def secure(tmp_path_factory):
    require("openssl")
    with Provider() as provider:
        try:
            with SecureBroker(tmp_path_factory.mktemp("secure"), provider) as broker:
                yield broker
        except NoBrokerError as error:
            unavailable(str(error))
        finally:
            provider.shutdown()
