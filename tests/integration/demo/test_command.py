import signal
import socket

import pytest

from tests.support.rig.waiting import wait_for


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_it_prints_its_address_and_leaves_nothing_behind(own_demo, ending):
    own_demo.start()
    wait_for(lambda: f"Open {own_demo.url}" in own_demo.log)
    assert any(own_demo.temporary.iterdir())
    own_demo.signal(ending)
    assert own_demo.wait() == 0
    assert set(own_demo.folder.rglob("*")) == {own_demo.log_path, own_demo.temporary}
    assert not any(word in own_demo.log for word in ("Traceback", "WARN", "ERROR"))


def test_a_taken_port_is_explained(own_demo):
    with socket.create_server(("127.0.0.1", own_demo.port)):
        assert own_demo.start(wait=False).wait() == 1
    assert "--listen" in own_demo.log
    assert "Traceback" not in own_demo.log
    assert not any(own_demo.temporary.iterdir())
