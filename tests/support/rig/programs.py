"""Programs that tests need and a machine may lack."""

import os
import shutil

import pytest


def unavailable(reason):
    """Skip the test. CI installs everything, so there a missing part is a failure."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and CI=true allows no skip for that", pytrace=False)
    pytest.skip(reason)


def require(program, *other_names):
    """The path of a program, which may go by other names; skips the test without it."""
    for name in (program, *other_names):
        if path := shutil.which(name):
            return path
    if program in os.environ.get("UNOBTAINABLE_PROGRAMS", "").split():
        pytest.skip(f".ci/run cannot install {program} on this machine")
    return unavailable(f"{program} is not on PATH")
