import pytest

from tests.integration.security.broker import Provider, SecureBroker
from tests.support.rig.kafka import NoBrokerError
from tests.support.rig.programs import require, unavailable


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
