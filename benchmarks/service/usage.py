"""What a process has used, as Linux reports it."""

import os
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory(pid: int) -> int:
    return 1024 * _figure(pid, "status", "VmRSS")


def peak_memory(pid: int) -> int:
    return 1024 * _figure(pid, "status", "VmHWM")


def written_bytes(pid: int) -> int:
    """What it has written to files. `write_bytes` would count each large page that it touched."""
    return _figure(pid, "io", "wchar")


def _figure(pid: int, file: str, name: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))
