"""Where checkpoints go: SQLite and the state topic."""
