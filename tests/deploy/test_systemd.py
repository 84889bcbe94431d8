import subprocess
import sysconfig

from tests.support.deploy_files import DEPLOY
from tests.support.rig.programs import require


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    text = (DEPLOY / "systemd/sketchwatch.service").read_text()
    unit = tmp_path / "sketchwatch.service"
    unit.write_text(text.replace("/opt/sketchwatch/bin", sysconfig.get_path("scripts")))
    done = subprocess.run(
        [require("systemd-analyze"), "verify", unit], capture_output=True, text=True
    )
    # An unknown setting is only a warning, so the status alone would miss a misspelt one.
    faults = [line for line in done.stderr.splitlines() if unit.name in line]
    assert (done.returncode, faults) == (0, [])
