"""The JSON Schema for editors. `python -m consumer.config.schema` prints it."""

import json

from consumer.config.load import ANCHORS_PREFIX, ROOT
from consumer.config.sketch import sketch_definitions
from consumer.settings.fields import FIELD_SCHEMA


def schema_text() -> str:
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "sketchwatch configuration",
        **ROOT.schema,
        "patternProperties": {f"^{ANCHORS_PREFIX}": {}},
        "required": ["streams"],
        "$defs": {"field": FIELD_SCHEMA, **sketch_definitions()},
    }
    return json.dumps(schema, indent=2) + "\n"


if __name__ == "__main__":
    print(schema_text(), end="")
