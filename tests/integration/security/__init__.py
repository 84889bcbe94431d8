"""Logins, permissions and secrets, on a real broker."""
