"""The GitHub workflows. Only GitHub can run them."""

import subprocess

from tests.support.deploy_files import ROOT
from tests.support.rig.programs import require


def test_the_workflows_pass_actionlint():
    workflows = sorted(ROOT.glob(".github/workflows/*.yml"))
    assert workflows
    command = [require("actionlint"), *workflows]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
