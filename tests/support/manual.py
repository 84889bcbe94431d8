"""Reads the manual's pages, so that tests run what they show."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def blocks(text, language):
    """Returns the content of each fenced block in this language."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)
