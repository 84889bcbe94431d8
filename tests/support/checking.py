"""`sketchwatch check` as a process."""

import yaml

from tests.support.rig.commands import run_command


def check(config, folder, *flags, env=None):
    """`config` is YAML text or a dict. Errors follow the rest in the result's `stdout`."""
    text = config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False)
    (folder / "checked.yaml").write_text(text)
    done = run_command(["check", "-c", "checked.yaml", *flags], folder, env=env)
    done.stdout += done.stderr
    return done
