"""sketchwatch as users run it: a process of its own, asked over HTTP."""

import sys

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.rig.process import HttpProcess


class Scrape:
    """One answer from /metrics."""

    def __init__(self, text):
        self.text = text
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def series(self, name, /, **labels):
        """The samples of that name that have these labels; each has `.labels` and `.value`."""
        wanted = {label: str(value) for label, value in labels.items()}.items()
        return [s for s in self.samples if s.name == name and wanted <= s.labels.items()]

    def value(self, name, /, **labels):
        """The value of the one matching series, or None if there is none."""
        found = self.series(name, **labels)
        if len(found) > 1:
            raise LookupError(f"{name} {labels} matches several series: {found}")
        return found[0].value if found else None


class Service(HttpProcess):
    """`sketchwatch run`, with `folder` as its working folder and so the home of `./state`.

    `config` is YAML text, a dict, or None when `args` hold `-b` and `-t`. Set `headers` for a
    bearer token, and `env` for more environment variables.
    """

    ready_path = "/readyz"

    def __init__(self, config, folder, *args, env=None):
        super().__init__(folder, "sketchwatch")
        self.args = [str(argument) for argument in args]
        self.env = dict(env or {})
        self.config_path = self.folder / f"{self.name}.yaml"
        if config is not None:
            self.configure(config)

    def configure(self, config):
        """Replace the file, for the next start or SIGHUP."""
        text = config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False)
        self.config_path.write_text(text, encoding="utf-8")

    def command(self):
        file = ["-c", self.config_path] if self.config_path.exists() else []
        run = [sys.executable, "-m", "consumer", "run"]
        return [*run, *file, "--listen", self.address, *self.args]

    def scrape(self):
        return Scrape(self.text("/metrics"))
