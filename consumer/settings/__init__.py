"""This package says how one setting is declared and parsed, for files and sketch types alike."""
