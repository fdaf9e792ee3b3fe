"""Leaks one thing for each line of standard input, and answers with a line.

Usage: leaky.py KIND FOLDER
"""

from __future__ import annotations

import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path


def start_child() -> subprocess.Popen[bytes]:
    return subprocess.Popen(["cat"], stdin=subprocess.PIPE)


def write_log() -> None:
    with Path(sys.argv[2], "server.log").open("a") as log:
        log.write("x" * 20_000)


def pass_child() -> subprocess.Popen[bytes] | None:
    """Starts a child, or ends the one that the last call started."""
    if kept and isinstance(child := kept[-1], subprocess.Popen):
        child.communicate()
        return None
    return start_child()


KINDS: dict[str, Callable[[], object]] = {
    "none": lambda: len(b"x" * 1_000_000),
    "heap": lambda: b"x" * 1_000_000,
    "thread": lambda: threading.Thread(target=threading.Event().wait, daemon=True).start(),
    "socket": lambda: socket.socket(socket.AF_UNIX),
    "log": write_log,
    "child": start_child,
    "passing children": pass_child,
}

kept: list[object] = []
print(flush=True)
for _ in sys.stdin:
    kept.append(KINDS[sys.argv[1]]())
    print(flush=True)
