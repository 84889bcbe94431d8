"""Commands, the demo and wiring."""
