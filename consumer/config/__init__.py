"""From YAML to frozen specs."""
