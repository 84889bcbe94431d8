import re
from pathlib import Path

import pytest
import yaml

from consumer.config.load import load_text

MANUAL = (Path(__file__).parents[3] / "docs" / "security.md").read_text()
REST = {"kafka": {"bootstrap.servers": "localhost"}, "streams": {"s": {"topics": "t"}}}


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL))
def test_an_example_loads(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in re.findall(r"\w+\.(?:pem|crt|key)\b", example):
        Path(name).touch()
    for name in re.findall(r"\$\{(\w+)\}", example):
        monkeypatch.setenv(name, "example")
    rest = {name: section for name, section in REST.items() if f"{name}:\n" not in example}
    assert load_text(example + yaml.safe_dump(rest)).streams
