import gc
import json
import logging

import pytest
from click.testing import CliRunner

from consumer.cli.main import commands
from consumer.kafka import reader as recent
from tests.support.memory_kafka import MemoryKafka


@pytest.fixture
def sketchwatch(memory, monkeypatch, tmp_path):
    """Runs a command in this process, on Kafka in memory, and gives what it printed."""
    monkeypatch.setattr(recent, "ConfluentKafka", lambda config: MemoryKafka(memory))
    monkeypatch.setattr("consumer.cli.options.wall_clock", lambda: memory.clock.now + 1)
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, env=None, stdin=None):
        done = CliRunner().invoke(commands(), arguments, stdin, env, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        run.stderr = done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return run
