"""`sketchwatch check` as a process."""

import os
import subprocess
import sys

import yaml


def check(config, folder, *flags, env=None):
    """`config` is YAML text or a dict. Errors follow the rest in the result's `stdout`."""
    text = config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False)
    (folder / "checked.yaml").write_text(text)
    return subprocess.run(
        [sys.executable, "-m", "consumer", "check", "-c", "checked.yaml", *flags],
        cwd=folder,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
    )
